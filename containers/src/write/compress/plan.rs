//! Deciding which images share a block.
//!
//! Two images are alike if they are one module for neighbouring architectures, or neighbouring modules for one
//! instruction set. So the images of each instruction set are laid end to end, module by module, and cut into blocks
//! that are still quick to decode. An ELF section that a block has already is not stored again, and data that several
//! blocks would each hold gets a block of its own.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use object::{Object, ObjectSection, SectionKind};
use rayon::prelude::*;
use unibin_format::{Digest, Extent, Image, Target, layout};

use super::Effort;

const MIB: usize = 1 << 20;
/// A smaller repeat is left to the compressor, for which it costs less than an extent.
const LEAST_SHARED: usize = 8 << 10;
/// Smaller data loses more by being compressed alone than it gains by being stored once.
const LEAST_APART: usize = 32 << 10;
/// A program waits for its host image, with no driver starting up to hide the time behind.
const MOST_FOR_HOST: usize = 256 << 10;
/// Small modules share blocks only with each other, and smaller ones, so that each is still quick to get.
const SMALL_MODULE: usize = 4 * MIB;
const MOST_FOR_SMALL: usize = 16 * MIB;
/// What an image that shares with none is cut into.
const CHUNK: usize = 16 * MIB;

#[derive(Default)]
pub(super) struct Plan<'a> {
    /// The bytes of each block, in pieces.
    pub blocks: Vec<Vec<&'a [u8]>>,
    /// For each image.
    pub extents: Vec<Vec<Extent>>,
}

/// A run of an image's bytes.
struct Piece<'a> {
    bytes: &'a [u8],
    /// Set if it is worth looking for elsewhere.
    identity: Option<Digest>,
    is_data: bool,
}

/// How large a block may grow.
#[derive(Clone, Copy)]
struct Room {
    /// By taking in another module.
    across_modules: usize,
    within_module: usize,
}

fn room(effort: Effort, target: &Target) -> Room {
    let (across_modules, within_module) = match (effort, target) {
        (Effort::None, _) => (0, 0),
        (Effort::Max, Target::Host(_)) => (0, 16 * MIB),
        (_, Target::Host(_)) => (0, MOST_FOR_HOST),
        (Effort::Fast, _) => (4 * MIB, 16 * MIB),
        (Effort::Default, _) => (16 * MIB, layout::MAX_CHAIN_SIZE as usize),
        (Effort::Max, _) => (32 * MIB, layout::MAX_CHAIN_SIZE as usize),
    };
    Room { across_modules, within_module }
}

/// Images with the same answer have the same encoding of instructions. NVIDIA's changed with sm_70 and sm_100.
fn instruction_set(target: &Target) -> (&'static str, usize) {
    match target {
        Target::Cubin(sm) => (target.kind(), [70, 100].partition_point(|&first| first <= sm.number)),
        _ => (target.kind(), 0),
    }
}

/// `images` are in the order of their catalog: by module, then by target.
pub(super) fn plan<'a>(images: &[(&Image, &'a [u8])], effort: Effort) -> Plan<'a> {
    let shares = |index: usize| images[index].1.len() <= room(effort, &images[index].0.target).within_module;
    let pieces: Vec<_> =
        (0..images.len()).into_par_iter().map(|i| if shares(i) { cut(images[i].1) } else { Vec::new() }).collect();
    let groups = group(images, &pieces, (0..images.len()).filter(|&index| shares(index)).collect(), effort);

    let mut plan = Plan { blocks: Vec::new(), extents: vec![Vec::new(); images.len()] };
    let mut apart: HashMap<_, _> = in_several(&groups, &pieces).map(|identity| (identity, None)).collect();
    for group in &groups {
        let (block, mut size, mut placed) = (plan.add_block(&[]).block, 0, HashMap::new());
        for (&index, piece) in group.iter().flat_map(|index| pieces[*index].iter().map(move |piece| (index, piece))) {
            let mut append = |plan: &mut Plan<'a>| {
                plan.blocks[block].push(piece.bytes);
                size += piece.bytes.len() as u32;
                Extent { block, offset: size - piece.bytes.len() as u32, size: piece.bytes.len() as u32 }
            };
            let extent = match piece.identity.map(|identity| (identity, apart.get_mut(&identity))) {
                Some((_, Some(own))) => *own.get_or_insert_with(|| plan.add_block(piece.bytes)),
                Some((identity, None)) => *placed.entry(identity).or_insert_with(|| append(&mut plan)),
                None => append(&mut plan),
            };
            match plan.extents[index].last_mut() {
                Some(last) if (last.block, last.offset + last.size) == (extent.block, extent.offset) => {
                    last.size += extent.size
                }
                _ => plan.extents[index].push(extent),
            }
        }
    }
    let mut alone = HashMap::new();
    for (index, (image, bytes)) in images.iter().enumerate().filter(|&(index, _)| !shares(index)) {
        let chunks = || bytes.chunks(CHUNK).map(|chunk| plan.add_block(chunk)).collect::<Vec<_>>();
        plan.extents[index] = alone.entry(image.sha256).or_insert_with(chunks).clone();
    }
    plan
}

impl<'a> Plan<'a> {
    fn add_block(&mut self, bytes: &'a [u8]) -> Extent {
        self.blocks.push(vec![bytes]);
        Extent { block: self.blocks.len() - 1, offset: 0, size: bytes.len() as u32 }
    }
}

/// An image as its large sections, and what lies between them.
fn cut(bytes: &[u8]) -> Vec<Piece<'_>> {
    let mut sections = Vec::new();
    if let Ok(file) = crate::read::elf::parse(bytes) {
        let is_code = |section: &object::Section<'_, '_>| {
            section.kind() == SectionKind::Text || section.name().is_ok_and(|name| name.contains(".text"))
        };
        sections.extend(file.sections().filter_map(|section| Some((section.file_range()?, !is_code(&section)))));
    }
    sections.sort_unstable();
    let (mut pieces, mut done) = (Vec::new(), 0);
    let mut add = |bytes, is_data| pieces.push((bytes, is_data));
    for ((start, size), is_data) in sections {
        let section = bytes.get(start as usize..).and_then(|rest| rest.get(..size as usize));
        if let Some(section) = section.filter(|section| start as usize >= done && section.len() >= LEAST_SHARED) {
            add(&bytes[done..start as usize], false);
            add(section, is_data);
            done = start as usize + section.len();
        }
    }
    add(&bytes[done..], false);
    let identity = |bytes: &[u8]| (bytes.len() >= LEAST_SHARED).then(|| unibin_format::digest(bytes));
    let pieces = pieces.into_iter().filter(|(bytes, _): &(&[u8], _)| !bytes.is_empty());
    pieces.map(|(bytes, is_data)| Piece { bytes, identity: identity(bytes), is_data }).collect()
}

/// The images of each block, out of those with these `indices`.
fn group(
    images: &[(&Image, &[u8])],
    pieces: &[Vec<Piece<'_>>],
    mut indices: Vec<usize>,
    effort: Effort,
) -> Vec<Vec<usize>> {
    let (mut of_kind, mut of_module) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for (image, bytes) in indices.iter().map(|&index| images[index]) {
        *of_kind.entry(image.target.kind()).or_default() += bytes.len();
        *of_module.entry(image.module).or_default() += bytes.len();
    }
    // If all of one kind fit in a block, even their names and tables are worth sharing.
    let family = |index: usize| {
        let Image { target, module, .. } = images[index].0;
        let is_divided = of_kind[target.kind()] > room(effort, target).across_modules.min(MOST_FOR_SMALL);
        if is_divided {
            (instruction_set(target), of_module[module] < SMALL_MODULE)
        } else {
            ((target.kind(), 0), true)
        }
    };
    indices.sort_by_key(|&index| family(index));

    let (mut groups, mut size, mut held) = (Vec::<Vec<usize>>::new(), 0, HashSet::new());
    // What the images would add to a block that holds `held`.
    let growth = |run: &[usize], held: &HashSet<Digest>| -> usize {
        let mut seen = HashSet::new();
        let is_new = |piece: &&Piece<'_>| {
            piece.identity.is_none_or(|identity| !held.contains(&identity) && seen.insert(identity))
        };
        run.iter().flat_map(|&index| &pieces[index]).filter(is_new).map(|piece| piece.bytes.len()).sum()
    };
    for run in indices.chunk_by(|&a, &b| (family(a), images[a].0.module) == (family(b), images[b].0.module)) {
        let room = room(effort, &images[run[0]].0.target);
        let is_kin = groups.last().is_some_and(|group| family(group[0]) == family(run[0]));
        let most = if family(run[0]).1 { room.across_modules.min(MOST_FOR_SMALL) } else { room.across_modules };
        let mut joins = is_kin && size + growth(run, &held) <= most;
        for &index in run {
            if !std::mem::replace(&mut joins, true) || size + growth(&[index], &held) > room.within_module {
                groups.push(Vec::new());
                (size, held) = (0, HashSet::new());
            }
            size += growth(&[index], &held);
            held.extend(pieces[index].iter().filter_map(|piece| piece.identity));
            groups.last_mut().expect("one has been started").push(index);
        }
    }
    groups
}

/// The large pieces of data that more than one group has.
fn in_several(groups: &[Vec<usize>], pieces: &[Vec<Piece<'_>>]) -> impl Iterator<Item = Digest> + use<> {
    let mut holders = HashMap::new();
    for (number, group) in groups.iter().enumerate() {
        let large =
            group.iter().flat_map(|&index| &pieces[index]).filter(|p| p.is_data && p.bytes.len() >= LEAST_APART);
        for identity in large.filter_map(|piece| piece.identity) {
            match holders.entry(identity) {
                Entry::Vacant(slot) => _ = slot.insert(Some(number)),
                Entry::Occupied(mut slot) => _ = slot.get_mut().take_if(|first| *first != number),
            }
        }
    }
    holders.into_iter().filter(|(_, only)| only.is_none()).map(|(identity, _)| identity)
}
