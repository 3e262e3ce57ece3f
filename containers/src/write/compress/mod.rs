//! Compressing images into a file, so that memory holds only the blocks being worked on.

mod plan;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use unibin_format::{Block, Codec, Digest};
use zstd::stream::write::Encoder;

use crate::write::merge::Contents;
use unibin_common::Error;
use unibin_common::files::{self, Scratch};

/// Each thread holds one block, so this bounds the heap on a machine of any size.
const MOST_THREADS: usize = 16;
/// Less work than this shows no progress bar.
const LONG_WORK: u64 = 4 << 20;

/// How hard to compress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Effort {
    /// Store each image as it is
    None,
    /// For the edit-and-build cycle
    Fast,
    /// Small, and quick to make and to load
    #[default]
    Default,
    /// The smallest; takes about twenty times as long to make
    Max,
}

impl Effort {
    fn level(self) -> Option<u16> {
        [None, Some(1), Some(8), Some(19)][self as usize]
    }

    /// The least effort that is no less than what went into any of `blocks`.
    pub fn of(blocks: &[Block]) -> Self {
        let level = blocks.iter().map(|block| block.level).max().filter(|&level| level > 0);
        let was_stored = blocks.iter().all(|block| block.codec == Codec::None);
        match level {
            Some(level) => {
                [Self::Fast, Self::Default].into_iter().find(|e| e.level() >= Some(level)).unwrap_or(Self::Max)
            }
            None if was_stored => Self::None,
            None => Self::Default,
        }
    }
}

/// Compresses those images of `contents` that have no extents yet, whose bytes are in `loose`, and hands on the whole.
pub fn complete<T>(
    contents: &Contents<'_>,
    loose: &HashMap<Digest, &[u8]>,
    effort: Effort,
    scratch: &Scratch,
    then: impl FnOnce(&Contents<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let images = contents.catalog.images.iter().enumerate().filter(|(_, image)| image.extents.is_empty());
    let (indices, images): (Vec<_>, Vec<_>) =
        images.filter_map(|(index, image)| Some((index, (image, *loose.get(&image.sha256)?)))).unzip();
    if images.is_empty() {
        return then(&contents.clone().tidied());
    }
    let (plan, path) = (plan::plan(&images, effort), scratch.join("blocks"));
    let blocks =
        File::create(&path).and_then(|file| store(&plan.blocks, effort, file)).map_err(Error::io("write", &path))?;
    let spool = files::map(&path)?;

    let mut whole: Contents<'_> = contents.clone();
    let first = whole.catalog.blocks.len();
    whole.stored.extend(blocks.iter().map(|block| &spool[block.offset as usize..][..block.stored_size as usize]));
    whole.catalog.blocks.extend(blocks);
    for (index, mut extents) in indices.into_iter().zip(plan.extents) {
        extents.iter_mut().for_each(|extent| extent.block += first);
        whole.catalog.images[index].extents = extents;
    }
    then(&whole.tidied())
}

/// Writes the blocks to `spool`, in any order. Gives each with its offset there.
fn store(blocks: &[Vec<&[u8]>], effort: Effort, spool: File) -> io::Result<Vec<Block>> {
    let size_of = |pieces: &[&[u8]]| pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
    let progress = progress_bar(blocks.iter().map(|pieces| size_of(pieces)).sum());
    let spool = Mutex::new((io::BufWriter::new(spool), 0));
    let store_one = |pieces: &Vec<&[u8]>| {
        let size = size_of(pieces);
        let frame = effort.level().map(|level| compress(pieces, size, level.into(), &progress)).transpose()?;
        let frame = frame.as_deref().filter(|frame| (frame.len() as u64) < size);
        let (codec, stored) =
            if frame.is_some() { (Codec::Zstd, frame.as_slice()) } else { (Codec::None, &pieces[..]) };
        let (file, end) = &mut *spool.lock().unwrap_or_else(PoisonError::into_inner);
        stored.iter().try_for_each(|piece| file.write_all(piece)).and_then(|()| file.flush())?;
        let level = effort.level().unwrap_or(0);
        let block = Block { codec, level, prefix: None, offset: *end, stored_size: size_of(stored), size: size as u32 };
        *end += block.stored_size;
        io::Result::Ok(block)
    };
    // Handed out one at a time and the largest first, so that the threads finish together.
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(size_of(&blocks[index])));
    let each = || order.iter().par_bridge().map(|&index| Ok((index, store_one(&blocks[index])?))).collect();
    let mut stored: Vec<_> = with_bounded_threads::<io::Result<_>>(each)?;
    stored.sort_by_key(|(index, _)| *index);
    Ok(stored.into_iter().map(|(_, block)| block).collect())
}

fn compress(pieces: &[&[u8]], size: u64, level: i32, progress: &ProgressBar) -> io::Result<Vec<u8>> {
    let mut encoder = Encoder::new(Vec::new(), level)?;
    encoder.set_pledged_src_size(Some(size))?;
    // What is alike in two images lies a whole image apart.
    encoder.window_log(size.next_power_of_two().ilog2().max(10))?;
    encoder.long_distance_matching(size > 1 << 20)?;
    for chunk in pieces.iter().flat_map(|piece| piece.chunks(1 << 20)) {
        encoder.write_all(chunk)?;
        progress.inc(chunk.len() as u64);
    }
    encoder.finish()
}

/// It draws only on a terminal, and goes away when it is dropped.
fn progress_bar(bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("compressing {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left");
    let bar = if bytes < LONG_WORK { ProgressBar::hidden() } else { ProgressBar::new(bytes) };
    bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

/// Runs parallel work in which each thread holds a block.
pub(crate) fn with_bounded_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if rayon::current_num_threads() <= MOST_THREADS {
        return work();
    }
    rayon::ThreadPoolBuilder::new().num_threads(MOST_THREADS).build().expect("threads can be started").install(work)
}
