//! The functions that the driver gives to kernels: `malloc`, `free`, `vprintf` and `__assertfail`.

use std::collections::BTreeMap;
use std::ffi::CString;

use super::access::Recent;
use super::group::Running;
use super::program::{Function, Space};
use crate::memory::{Storage, number};
use crate::{Fault, GARBAGE, Result};

/// What kernels have from `malloc` on one device. It outlasts launches and modules.
#[derive(Default)]
pub struct Heap {
    pub blocks: BTreeMap<u64, Storage>,
    used: u64,
}

// SAFETY: declared as in stdio.h. Output goes through C's stream, so that it keeps its place among the program's own.
unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

impl Running<'_, '_> {
    /// Runs a function that the module only declares. Its frame starts at `frame`.
    pub fn serve(&mut self, function: &Function, frame: usize, lane: usize) -> Result {
        let local = &self.spaces.local[lane][frame..];
        let arguments: Vec<_> =
            function.parameters.iter().map(|slot| number(&local[slot.offset..][..slot.size.min(8)])).collect();
        let result = match (&*function.name, &arguments[..]) {
            ("malloc", &[size]) if size > self.settings.heap_bytes.saturating_sub(self.heap.used) => 0,
            ("malloc", &[size]) => {
                let block = Storage::new(size as usize, 16, GARBAGE);
                let range = block.range();
                self.spaces.global.add(range);
                self.heap.blocks.insert(range.start, block);
                self.heap.used += size;
                range.start
            }
            ("free", &[0]) => 0,
            ("free", &[start]) => {
                self.spaces.global.remove(start);
                let block = self.heap.blocks.remove(&start);
                self.heap.used -= block.ok_or(Fault::new(Fault::TRAP, "freeing what is not allocated"))?.range().size;
                0
            }
            ("vprintf", &[format, values]) => self.print(format, values, lane)?,
            ("__assertfail", &[condition, file, line, ..]) => {
                let [condition, file] = [self.string(condition, lane)?, self.string(file, lane)?]
                    .map(|text| String::from_utf8_lossy(&text).into_owned());
                return Err(Fault::new(Fault::ASSERTION, format!("{file}:{line}: Assertion `{condition}` failed")));
            }
            (name, _) => return Err(format!("a call to `{name}`, which is not defined").into()),
        };
        for slot in &function.results {
            self.spaces.local[lane][frame + slot.offset..][..slot.size]
                .copy_from_slice(&result.to_le_bytes()[..slot.size]);
        }
        Ok(())
    }

    fn load(&mut self, address: u64, size: usize, lane: usize) -> Result<u64> {
        self.spaces.bytes(Space::Generic, address, size, lane, &mut { Recent::NOTHING }).map(|bytes| number(bytes))
    }

    fn string(&mut self, start: u64, lane: usize) -> Result<Vec<u8>> {
        let bytes = (start..).map(|address| self.load(address, 1, lane).map(|byte| byte as u8));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }

    /// Each value lies at the next multiple of its size from `values`. Gives how many there were.
    fn print(&mut self, format: u64, mut values: u64, lane: usize) -> Result<u64> {
        let (format, mut count) = (self.string(format, lane)?, 0);
        let mut next = |running: &mut Self, size: u64| {
            (values, count) = (values.next_multiple_of(size) + size, count + 1);
            running.load(values - size, size as usize, lane)
        };
        let mut rest = &format[..];
        while !rest.is_empty() {
            // Text, and then one conversion if there is one.
            let start = rest.iter().position(|&byte| byte == b'%').unwrap_or(rest.len());
            let letter = rest.iter().skip(start + 1).position(|byte| !b"#0123456789-+ .*hlzjt".contains(byte));
            let piece;
            (piece, rest) = rest.split_at(letter.map_or(rest.len(), |place| start + place + 2));
            let (mut pattern, conversion) = (piece[..start].to_vec(), &piece[start..]);
            for &byte in conversion.iter().filter(|_| letter.is_some()) {
                pattern.extend(if byte == b'*' {
                    (next(self, 4)? as i32).to_string().into_bytes()
                } else {
                    vec![byte]
                });
            }
            let pattern = CString::new(pattern).unwrap_or_default();
            let is_long = conversion.iter().any(|byte| b"lzjtp".contains(byte));
            // SAFETY: the pattern has at most one conversion, and is given a value of the class that this takes.
            unsafe {
                match conversion.last().filter(|_| letter.is_some()) {
                    None | Some(b'%') => libc::fprintf(stdout, pattern.as_ptr()),
                    Some(b's') if !is_long => {
                        let address = next(self, 8)?;
                        let text = CString::new(self.string(address, lane)?).unwrap_or_default();
                        libc::fprintf(stdout, pattern.as_ptr(), text.as_ptr())
                    }
                    Some(letter) if b"aAeEfFgG".contains(letter) => {
                        libc::fprintf(stdout, pattern.as_ptr(), f64::from_bits(next(self, 8)?))
                    }
                    Some(letter) if b"cdiouxXp".contains(letter) => {
                        libc::fprintf(stdout, pattern.as_ptr(), next(self, if is_long { 8 } else { 4 })?)
                    }
                    _ => {
                        return Err(
                            format!("printf's `{}` is not supported", String::from_utf8_lossy(conversion)).into()
                        );
                    }
                }
            };
        }
        Ok(count)
    }
}
