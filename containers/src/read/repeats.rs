//! Any number of a file's records may name the same bytes, so a small file can ask for endless work.

use unibin_common::Error;

/// Real files share a little: a name may be the tail of another, and two tables may list one symbol.
const MOST_REPEATS: usize = 16;

/// Adds up the parts of a file as they are read, and fails once they come to far more than the file has.
pub(crate) struct Repeats {
    parts: &'static str,
    file_size: usize,
    sum: usize,
}

impl Repeats {
    pub fn of(parts: &'static str, file: &[u8]) -> Self {
        Self { parts, file_size: file.len(), sum: 0 }
    }

    pub fn add(&mut self, size: usize) -> Result<(), Error> {
        self.sum = self.sum.saturating_add(size);
        let Self { parts, file_size, sum } = *self;
        if sum > MOST_REPEATS * file_size {
            let cause =
                format!("its {parts} add up to {sum} bytes, and the limit is {MOST_REPEATS} times its {file_size}");
            return Err(
                Error::input(cause).help("the file is damaged or hostile; if it is a real one, please report that")
            );
        }
        Ok(())
    }
}
