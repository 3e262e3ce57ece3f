//! Getting an image's bytes out of its blocks.

use std::borrow::Cow;

use sha2::{Digest as _, Sha256};
use zstd::zstd_safe::DCtx;

use crate::{Block, Bundle, Codec, Error, Image};

impl<'a> Bundle<'a> {
    /// A block of this bundle as it is stored.
    pub fn stored(&self, block: &Block) -> &'a [u8] {
        &self.payload[block.offset as usize..][..block.stored_size as usize]
    }

    /// The bytes of one of this bundle's images, checked against its hash.
    ///
    /// # Errors
    /// If the image is damaged.
    pub fn read(&self, image: &Image) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.stream(image, |piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }

    /// Hands an image to `sink` piece by piece, holding two blocks at most.
    ///
    /// # Errors
    /// If the image is damaged. That is known only at the end, so the caller must then discard the pieces.
    pub fn stream(&self, image: &Image, mut sink: impl FnMut(&[u8])) -> Result<(), Error> {
        let damaged = |cause| Error::Damaged { target: image.target.clone(), cause };
        let mut hash = Sha256::new();
        for extents in image.extents.chunk_by(|a, b| a.block == b.block) {
            let block = self.decode(extents[0].block).ok_or_else(|| damaged("it does not decompress"))?;
            for extent in extents {
                let piece = &block[extent.offset as usize..][..extent.size as usize];
                hash.update(piece);
                sink(piece);
            }
        }
        if hash.finalize()[..] == image.sha256 { Ok(()) } else { Err(damaged("its SHA-256 does not match")) }
    }

    fn decode(&self, index: usize) -> Option<Cow<'a, [u8]>> {
        let blocks = &self.catalog.blocks;
        let chain: Vec<_> = std::iter::successors(Some(&blocks[index]), |block| Some(&blocks[block.prefix?])).collect();
        chain.into_iter().rev().try_fold(Cow::Borrowed(&[][..]), |prefix, block| {
            let bytes = match block.codec {
                Codec::None => Cow::Borrowed(self.stored(block)),
                Codec::Zstd => Cow::Owned(decompress(self.stored(block), &prefix, block.size as usize)?),
            };
            (bytes.len() == block.size as usize).then_some(bytes)
        })
    }
}

fn decompress(stored: &[u8], prefix: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    let mut context = DCtx::try_create()?;
    context.ref_prefix(prefix).ok()?;
    context.decompress(&mut bytes, stored).ok()?;
    Some(bytes)
}
