//! Decompressing what a container says is compressed, within limits.

use memmap2::MmapMut;
use unibin_format::layout::MAX_IMAGE_SIZE;

use unibin_common::Error;
use unibin_common::damaged;

/// Anything may expand to this. It is also the most that is kept on the heap, and not in a temporary file.
const ALLOWANCE: u64 = 32 << 20;
/// Beyond that, by no more than this.
const MOST_EXPANSION: u64 = 1000;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Lz4,
    Zstd,
    Zlib,
}

#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    method: Method,
    /// With zlib, more may follow the stream.
    stored: &'a [u8],
    size: u64,
}

/// What the records of one file may still decode to.
pub struct Budget {
    file_size: u64,
    spent: u64,
}

impl Budget {
    /// That of a file of this size.
    pub fn new(file_size: u64) -> Self {
        Self { file_size, spent: 0 }
    }

    fn spend(&mut self, size: u64) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(size);
        let (file_size, spent, limit) = (self.file_size, self.spent, ALLOWANCE + MOST_EXPANSION * self.file_size);
        if spent > limit {
            return Err(Error::input(format!(
                "its {file_size} bytes claim to hold at least {spent}, and the limit is {limit}"
            ))
            .help("the file is damaged or hostile; if it is a real library, please report that"));
        }
        Ok(())
    }
}

impl<'a> Packed<'a> {
    pub fn new(method: Method, stored: &'a [u8], size: u64, budget: &mut Budget) -> Result<Self, Error> {
        budget.spend(size)?;
        Budget::new(stored.len() as u64).spend(size)?;
        if size > 4 * MAX_IMAGE_SIZE {
            let limit = 4 * MAX_IMAGE_SIZE;
            return Err(unibin_format::Error::Limit { what: "a decompressed record", actual: size, limit }.into());
        }
        Ok(Self { method, stored, size })
    }

    /// The bytes, and how many stored ones they came from.
    pub fn expand(&self) -> Result<(MmapMut, usize), Error> {
        let mut bytes = buffer(self.size).map_err(Error::io("write in", &std::env::temp_dir()))?;
        let (written, read) = match self.method {
            Method::Lz4 => (lz4_flex::block::decompress_into(self.stored, &mut bytes).ok(), self.stored.len()),
            Method::Zstd => (zstd::bulk::decompress_to_buffer(self.stored, &mut bytes[..]).ok(), self.stored.len()),
            Method::Zlib => {
                let mut stream = flate2::Decompress::new(true);
                let status = stream.decompress(self.stored, &mut bytes, flate2::FlushDecompress::Finish);
                let is_whole = matches!(status, Ok(flate2::Status::StreamEnd));
                (is_whole.then_some(stream.total_out() as usize), stream.total_in() as usize)
            }
        };
        if written == Some(bytes.len()) {
            Ok((bytes, read))
        } else {
            Err(damaged("it does not decompress to its stated size"))
        }
    }
}

fn buffer(size: u64) -> std::io::Result<MmapMut> {
    if size <= ALLOWANCE {
        return MmapMut::map_anon(size as usize);
    }
    let file = tempfile::tempfile()?;
    // Reserved now, since a full disk would otherwise end the process with a signal.
    rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size)?;
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { MmapMut::map_mut(&file) }
}
