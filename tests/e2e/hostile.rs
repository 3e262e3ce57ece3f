//! Files that are damaged, or made to do harm. `fuzz/run` looks for more.

use std::fs;

use unibin_containers::read::inventory::Inventory;
use unibin_tests::{Case, Machine, parsers, root};

#[test]
fn what_the_fuzzers_have_found_stays_mended() {
    let findings: Vec<_> = fs::read_dir(root().join("tests/findings")).unwrap().map(Result::unwrap).collect();
    for finding in &findings {
        let name = finding.file_name().into_string().unwrap();
        let (_, parser) = parsers::ALL.iter().find(|(target, _)| name.starts_with(target)).unwrap();
        parser(&fs::read(finding.path()).unwrap());
    }
    assert!(!findings.is_empty());
}

/// Every image in `bytes`, unless there is an error.
fn images(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let inventories = Inventory::of_parts(vec![("input", bytes)]).ok().filter(|all| !all.is_empty())?;
    let bundle = inventories[0].bundle()?;
    bundle.catalog.images.iter().map(|image| bundle.read(image).ok()).collect()
}

#[test]
fn a_cut_or_a_flipped_bit_gives_an_error_or_the_right_bytes() {
    let case = Case::new();
    case.sh("packager compile $P/named.c -DNAME=k -DVALUE=1 --arch sm_80,sm_86,ptx -o k.unibin");
    let mut bytes = case.read("k.unibin");
    let right = images(&bytes).unwrap();
    assert!((0..bytes.len()).all(|length| images(&bytes[..length]).is_none()));
    for bit in 0..bytes.len() * 8 {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(images(&bytes).is_none_or(|images| images == right), "bit {bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn claims_past_the_limits_are_refused_without_the_memory() {
    let case = parsers::samples();
    let patched = |file: &str, at: usize, value: u64, size: usize| {
        let mut bytes = case.read(file);
        bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
        bytes
    };
    let empty_fatbin = [&case.read("fatbin/none")[..8], &[0; 8]].concat();
    let mut climbing = case.read("offload-bundle/plain");
    let id = climbing.windows(6).position(|bytes| bytes == b"gfx906").unwrap();
    climbing[id..id + 6].copy_from_slice(b"/../\x1b[");
    case.write("climbing", climbing);
    for (bytes, words) in [
        (patched("fatbin/size", 16 + 56, 1 << 40, 8), "the limit is"),
        (patched("fatbin/speed", 16 + 56, 1 << 30, 8), "the limit is"),
        (patched("fatbin/none", 8, u64::MAX, 8), "past the end"),
        (patched("fatbin/none", 4, 9, 2), "version 9"),
        (empty_fatbin.repeat(200_001), "which is the limit"),
        (patched("offload-bundle/plain", 24, u64::MAX, 8), "which is the limit"),
        (patched("offload-bundle/v2", 12, u64::MAX, 4), "the limit is"),
        (patched("offload-bundle/v3", 16, 1 << 50, 8), "the limit is"),
        (patched("offload-bundle/v2", 12, 100, 4), "stated size"),
        (patched("offload-bundle/v2", 16, 0, 8), "its hash"),
        (patched("offload-bundle/v2", 4, 4, 2), "version 4"),
        (patched("offload-binary/two", 32 + 16, 1 << 40, 8), "the limit is"),
    ] {
        case.write("bad", bytes);
        case.fails(
            &Machine::bare(),
            "ulimit -d 65536; RAYON_NUM_THREADS=2 packager extract bad -o out",
            &["bad: ", words],
        );
        assert_eq!(case.sh("ls -A out 2>/dev/null || true"), "");
    }

    // Each member is within the limit, and the archive is not.
    case.write("member", patched("fatbin/size", 16 + 56, 30 << 20, 8));
    case.fails(
        &Machine::bare(),
        "ar qc all.a member member member; packager list all.a",
        &["all.a(member)", "the limit is"],
    );
    case.fails(&Machine::bare(), "head -c 3000 elf/regions >cut; packager list cut", &["cut: ", "cut short"]);
    let nvcc = unibin_tests::tool("cuda13/nvidia/cu13/bin/nvcc");
    let separate = format!("'{}' -dc -arch=sm_80 k.cu; packager check k.o --device sm_80", nvcc.display());
    case.fails(&Machine::bare(), &separate, &["still needs a device link"]);

    let said = case
        .sh("mkdir deep; packager extract climbing -o deep/out; packager list climbing; packager list --json climbing");
    assert!(!said.contains('\x1b') && case.sh("ls deep; ls deep/out | wc -l") == "out\n2\n", "{said}");
}

#[test]
fn records_that_all_name_the_same_bytes_are_refused() {
    use object::read::elf::{ElfFile64, FileHeader};
    use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolKind, pod};

    const MANY: usize = 20_000;
    let case = parsers::samples();
    let image = case.read("image/new");
    let file = ElfFile64::<LE>::parse(&*image).unwrap();
    let index = |name: &str| file.section_by_name(name).unwrap().index().0;
    let mut symbol = *file.elf_symbol_table().symbols().last().unwrap();
    symbol.st_name.set(LE, 0);
    let kernel = file.symbols().find(|symbol| symbol.kind() == SymbolKind::Text).unwrap();
    let (attributes, text) = (format!(".nv.info.{}", kernel.name().unwrap()), [vec![b'k'; 1 << 20], vec![0]].concat());
    let (kernels, nameless) = (pod::bytes_of(kernel.elf_symbol()).repeat(MANY), pod::bytes_of(&symbol).repeat(MANY));

    // Each gives some sections new contents, and may list one section many times over.
    for (contents, repeated, words) in [
        (vec![(".strtab", &text), (".symtab", &nameless)], None, "symbols' names"),
        (vec![(".shstrtab", &text)], Some(".symtab"), "sections' names"),
        (vec![(&attributes, &text), (".symtab", &kernels)], None, "kernels' attributes"),
        (vec![(".note.nv.tkinfo", &vec![0; 12 * MANY])], Some(".note.nv.tkinfo"), "notes"),
    ] {
        let (mut bytes, mut header) = (image.clone(), *file.elf_header());
        let mut sections = header.section_headers(LE, &*image).unwrap().to_vec();
        for (name, contents) in contents {
            sections[index(name)].sh_offset.set(LE, bytes.len() as u64);
            sections[index(name)].sh_size.set(LE, contents.len() as u64);
            bytes.extend(contents);
        }
        sections.extend(repeated.map_or(Vec::new(), |name| vec![sections[index(name)]; MANY]));
        header.e_shoff.set(LE, bytes.len() as u64);
        header.e_shnum.set(LE, sections.len() as u16);
        bytes.extend(pod::bytes_of_slice(&sections));
        bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
        let script = "ulimit -d 65536; RAYON_NUM_THREADS=2 packager pack bad.cubin -o k.o";
        case.write("bad.cubin", bytes).fails(
            &Machine::bare(),
            script,
            &["bad.cubin: ", words, "the limit is 16 times"],
        );
    }

    let member = |name: &str, size: usize| format!("{name:16}{:12}{0:6}{0:6}{:8}{size:<10}`\n", "0", "644");
    let names = format!("{}{}/\n", member("//", 100_002), "k".repeat(100_000));
    case.write("long.a", format!("!<arch>\n{names}{}", member("/0", 0).repeat(MANY)));
    case.fails(&Machine::bare(), "ulimit -d 65536; packager list long.a", &["long.a: ", "members' names"]);
}

/// Each kernel has a section as large as its shared memory, which takes no room in the file.
#[test]
fn a_cubin_of_many_kernels_with_much_shared_memory_is_not_taken_for_hostile() {
    let kernel = |index| {
        format!(".visible .entry k{index}() {{ .shared .b32 s[12288]; st.volatile.shared.u32 [s], 1; ret; }}\n")
    };
    let (case, kernels) = (Case::new(), (0..200).map(kernel).collect::<String>());
    case.write("k.ptx", format!(".version 8.7\n.target sm_80\n.address_size 64\n{kernels}"));
    let ptxas = unibin_tests::tool("cuda13/nvidia/cu13/bin/ptxas");
    case.sh(&format!("'{}' -ewp -arch=sm_80 k.ptx -o k.cubin; packager pack k.cubin -o k.o", ptxas.display()));
    assert!(case.sh("packager check k.o --device sm_80").contains("200 run natively"));
}
