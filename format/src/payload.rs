//! Getting an image's bytes out of its blocks.

use std::borrow::Cow;

use sha2::{Digest as _, Sha256};
use zstd::zstd_safe::DCtx;

use crate::{Block, Bundle, Catalog, Codec, Error, Extent, Image, layout};

impl Catalog {
    /// Whether an extent is less than its block.
    pub fn is_partial(&self, extent: &Extent) -> bool {
        extent.size < self.blocks[extent.block].size
    }

    /// The one block that an image may have parts of. Images that have the same are best read one after the other.
    pub fn shared_block(&self, image: &Image) -> Option<usize> {
        image.extents.iter().find(|extent| self.is_partial(extent)).map(|extent| extent.block)
    }

    /// Bounds the work and the memory that reading images can take.
    pub(crate) fn check_expansion(&self, bundle_size: u64) -> Result<(), Error> {
        let mut chains = Vec::with_capacity(self.blocks.len());
        for block in &self.blocks {
            let chain = u64::from(block.size) + block.prefix.map_or(0, |index| chains[index]);
            Error::check_limit("a block with its prefixes", chain, layout::MAX_CHAIN_SIZE)?;
            chains.push(chain);
        }
        let mut work = 0;
        for image in &self.images {
            let (shared, mut prefixes) = (self.shared_block(image), 0);
            for extent in &image.extents {
                if !self.is_partial(extent) {
                    prefixes += chains[extent.block] - u64::from(extent.size);
                } else if Some(extent.block) != shared {
                    return Err(Error::Invalid("an image has parts of two blocks".into()));
                }
            }
            let others = prefixes + shared.map_or(0, |block| chains[block]);
            Error::check_limit("what an image shares with others", others, layout::MAX_CHAIN_SIZE)?;
            work += image.size() + prefixes;
        }
        Error::check_limit("the decoded bundle", work.max(chains.iter().sum()), layout::max_decoded_size(bundle_size))
    }
}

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
        self.reader().stream(image, &mut |piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }

    /// Something to read several images with.
    pub fn reader(&self) -> Reader<'a, '_> {
        Reader { bundle: self, kept: None }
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

/// Reads images. A block that one image after another has a part of is decoded once.
pub struct Reader<'a, 'b> {
    bundle: &'b Bundle<'a>,
    /// The block that the last image had parts of.
    kept: Option<(usize, Cow<'a, [u8]>)>,
}

impl Reader<'_, '_> {
    /// Hands an image to `sink` piece by piece.
    ///
    /// # Errors
    /// If the image is damaged. That is known only at the end, so the caller must then discard the pieces.
    pub fn stream(&mut self, image: &Image, sink: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        let (bundle, mut hash) = (self.bundle, Sha256::new());
        let damaged = |cause| Error::Damaged { target: image.target.clone(), cause };
        let decode = |block| bundle.decode(block).ok_or_else(|| damaged("it does not decompress"));
        let shared = bundle.catalog.shared_block(image);
        if shared != self.kept.as_ref().map(|kept| kept.0) {
            self.kept = None;
            self.kept = shared.map(|block| decode(block).map(|bytes| (block, bytes))).transpose()?;
        }
        for extent in &image.extents {
            let block = match &self.kept {
                Some((block, bytes)) if *block == extent.block => Cow::Borrowed(&**bytes),
                _ => decode(extent.block)?,
            };
            let piece = &block[extent.offset as usize..][..extent.size as usize];
            hash.update(piece);
            sink(piece);
        }
        if hash.finalize()[..] == image.sha256 { Ok(()) } else { Err(damaged("its SHA-256 does not match")) }
    }
}

fn decompress(stored: &[u8], prefix: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    let mut context = DCtx::try_create()?;
    context.ref_prefix(prefix).ok()?;
    context.decompress(&mut bytes, stored).ok()?;
    Some(bytes)
}
