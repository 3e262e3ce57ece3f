//! Writing and reading bundles, whole and damaged.

use sha2::{Digest as _, Sha256};
use unibin_format::*;
use zstd::zstd_safe::CCtx;

/// A bundle with every feature: both codecs, a prefix, a shared block, an unknown kind, both kinds of entry.
fn sample() -> (Catalog, Vec<u8>, [Vec<u8>; 3]) {
    let mut random = fastrand::Rng::with_seed(1);
    let first: Vec<u8> = (0..200).map(|_| random.u8(..)).collect();
    let second = [&first[..150], b"and more"].concat();
    let mut compressed = Vec::with_capacity(400);
    let mut context = CCtx::create();
    context.ref_prefix(&first).unwrap();
    context.compress2(&mut compressed, &second).unwrap();
    assert!(compressed.len() < 50, "the prefix is used");

    let contents = [first.clone(), second.clone(), [&second[150..], &first, &second[..10]].concat()];
    let extent = |block, offset, size| Extent { block, offset, size };
    let image = |index: usize, target, extents| {
        let sha256 = digest(&contents[index]);
        Image { module: 0, target, version: 12, convention: Convention::Vendor, sha256, extents }
    };
    let entry = |name: &str, shape| Entry { name: name.into(), module: 0, weak: true, shape, images: vec![0, 2] };
    let catalog = Catalog {
        modules: vec![Module { name: "m".into(), model: Some(Model::Acc) }],
        images: vec![
            image(0, "sm_90a".parse().unwrap(), vec![extent(0, 0, 200)]),
            image(1, "gfx90a:xnack+".parse().unwrap(), vec![extent(1, 0, 158)]),
            image(
                2,
                Target::Unknown { kind: 77, architecture: "new".into() },
                vec![extent(1, 150, 8), extent(0, 0, 200), extent(1, 0, 10)],
            ),
        ],
        entries: vec![
            entry("g", Shape::Global(40)),
            entry("k", Shape::Kernel(Parameter::lay_out([(4, 4), (8, 8)]).unwrap())),
        ],
        blocks: vec![
            Block { codec: Codec::None, level: 0, prefix: None, offset: 0, stored_size: 200, size: 200 },
            Block {
                codec: Codec::Zstd,
                level: 3,
                prefix: Some(0),
                offset: 200,
                stored_size: compressed.len() as u64,
                size: 158,
            },
        ],
    };
    let bytes = [encode_tables(&catalog).unwrap(), contents[0].clone(), compressed].concat();
    (catalog, bytes, contents)
}

fn read_everything(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let bundle = Bundle::parse(bytes)?;
    bundle.catalog.images.iter().map(|image| bundle.read(image)).collect()
}

fn tables_size(bytes: &[u8]) -> usize {
    u64::from_le_bytes(bytes[32..40].try_into().unwrap()) as usize
}

fn reseal(bytes: &mut [u8]) {
    let checksum = Sha256::new().chain_update(&bytes[..40]).chain_update(&bytes[72..tables_size(bytes)]).finalize();
    bytes[40..72].copy_from_slice(&checksum);
}

#[test]
fn what_is_written_is_read() {
    let (catalog, bytes, contents) = sample();
    assert_eq!(Bundle::parse(&bytes).unwrap().catalog, catalog);
    assert_eq!(read_everything(&bytes).unwrap(), contents);
    assert_eq!(catalog.entries_named("k")[0].shape.to_string(), "(4@0, 8@8)");
    assert_eq!(Bundle::parse_all(&bytes.repeat(3)).unwrap().len(), 3);
}

#[test]
fn a_bundle_cut_anywhere_says_so() {
    let (_, bytes, _) = sample();
    for length in 0..bytes.len() {
        assert!(matches!(Bundle::parse_all(&bytes[..length]), Err(Error::Truncated { .. })), "at {length}");
    }
}

#[test]
fn any_flipped_bit_gives_an_error_or_the_right_bytes() {
    let (_, bytes, contents) = sample();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(read_everything(&damaged).map_or(true, |images| images == contents), "bit {bit}");
    }
}

#[test]
fn wrong_tables_with_a_right_checksum_never_give_wrong_bytes() {
    let (_, bytes, contents) = sample();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let mut forged = bytes.clone();
        for _ in 0..random.usize(1..4) {
            forged[random.usize(72..tables_size(&bytes))] = [0, 1, 0xff, random.u8(..)][random.usize(..4)];
        }
        reseal(&mut forged);
        assert!(read_everything(&forged).unwrap_or_default().iter().all(|image| contents.contains(image)));
    }
}

#[test]
fn tables_that_ask_for_too_much_work_are_refused() {
    let (mut catalog, ..) = sample();
    let large = Block { codec: Codec::Zstd, level: 3, prefix: None, offset: 0, stored_size: 1, size: 40 << 20 };
    catalog.blocks.extend([large, large, Block { prefix: Some(3), size: 1, ..large }]);
    let with = |extents: Vec<Extent>, copies: usize| {
        let mut catalog = catalog.clone();
        catalog.images.extend(vec![Image { extents, ..catalog.images[0].clone() }; copies]);
        encode_tables(&catalog).map(drop).map_err(|error| error.to_string())
    };
    let [one, other] = [2, 3].map(|block| Extent { block, offset: 0, size: 1 });
    assert_eq!(with(vec![one, one], 1), Ok(()));
    assert!(with(vec![one, other], 1).unwrap_err().ends_with("an image has parts of two blocks"));
    let prefixed = Extent { block: 4, offset: 0, size: 1 };
    assert!(with(vec![one, prefixed], 1).unwrap_err().starts_with("what an image shares with others"));
    assert!(with(vec![prefixed], 300).unwrap_err().starts_with("the decoded bundle"));
    assert!(with(vec![Extent { size: large.size, ..one }; 100], 3).unwrap_err().starts_with("the decoded bundle"));
}

#[test]
fn later_versions_are_read_or_refused_by_name() {
    let (catalog, bytes, _) = sample();
    let altered = |at: usize, value: u8| {
        let mut copy = bytes.clone();
        copy[at] = value;
        reseal(&mut copy);
        Bundle::parse(&copy).map(|bundle| bundle.catalog)
    };
    assert_eq!(altered(8, 2), Err(Error::Version(2, 0)));
    assert_eq!(altered(16, 8), Err(Error::Feature(3)));
    assert_eq!(altered(10, 5), Ok(catalog.clone()), "a later minor version");
    assert_eq!(altered(72 + 12, 16), Ok(catalog), "a longer module record");
}
