//! Compressing images into a file, so that memory holds only the blocks being worked on.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use unibin_format::{Block, Codec};

const BLOCK_SIZE: usize = 8 << 20;
const LEVEL: i32 = 3;
/// Each thread holds one block, so this bounds the heap on a machine of any size.
const MOST_THREADS: usize = 16;

/// Writes the blocks of every image to `spool`, in any order. Returns each image's blocks, with their offsets there.
pub(crate) fn compress(images: &[&[u8]], spool: &Path) -> io::Result<Vec<Vec<Block>>> {
    let spool = Mutex::new((File::create(spool)?, 0));
    let store = |bytes: &[u8]| {
        let compressed = zstd::bulk::compress(bytes, LEVEL)?;
        let (codec, stored) =
            if compressed.len() < bytes.len() { (Codec::Zstd, &*compressed) } else { (Codec::None, bytes) };
        let (file, end) = &mut *spool.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(stored)?;
        let block =
            Block { codec, prefix: None, offset: *end, stored_size: stored.len() as u64, size: bytes.len() as u32 };
        *end += block.stored_size;
        Ok(block)
    };
    with_bounded_threads(|| images.par_iter().map(|image| image.par_chunks(BLOCK_SIZE).map(store).collect()).collect())
}

/// Runs parallel work in which each thread holds a block.
pub(crate) fn with_bounded_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started").install(work)
}
