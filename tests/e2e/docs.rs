//! The manual: its commands run and print what it shows, its links lead somewhere, and its reference is complete.

use std::fs;
use std::os::unix::fs::symlink;

use unibin_tests::{Case, Machine, root};

/// Commands that install software, or build or run these tests. `install` and `examples` have tests of what they do.
const RUN_ELSEWHERE: [&str; 5] =
    ["scripts/demo", "scripts/test", "cargo install", "~/unibin/bin/linker-wrapper", "tests/drivers/build"];

const SAXPY: &str = "cp $ROOT/examples/saxpy/*.c .";
const APP: &str = "packager compile kernels.c --arch sm_70,sm_80,ptx,gfx90a,cpu -o kernels.o
    linker-wrapper cc main.c kernels.o -o app";
const IMAGES: &str = "packager compile kernels.c --arch sm_80,ptx,gfx90a,x86-64 -o k.o; packager extract k.o -o .
    for kind in cubin ptx hsaco so; do mv *.$kind k.$kind; done";
const OPENACC: &str = "cp $ROOT/examples/openacc/jacobi.c .";
/// As for a reader, the headers are found only if a command asks for them.
const NO_CPATH: &str = "unset CPATH";

/// What makes the files that a page's commands use, and that the page does not show.
const PAGES: &[(&str, &[&str])] = &[
    ("README.md", &["ln -s $ROOT/examples ."]),
    ("docs/arm.md", &[SAXPY, OPENACC]),
    ("docs/building.md", &[SAXPY, NO_CPATH]),
    ("docs/fortran.md", &["cp $ROOT/examples/fortran/* ."]),
    ("docs/kernels.md", &[SAXPY, IMAGES]),
    ("docs/migrating.md", &[OPENACC, NO_CPATH, "PATH=$PATH:$ROOT/.tools/cuda13/nvidia/cu13/bin"]),
    ("docs/openacc.md", &[OPENACC]),
    ("docs/openmp.md", &["cp $ROOT/examples/openmp/jacobi.c ."]),
    ("docs/running.md", &[SAXPY, NO_CPATH]),
    ("docs/shipping.md", &[SAXPY, APP, OPENACC]),
    ("docs/simulator.md", &[SAXPY, APP]),
    ("docs/troubleshooting.md", &[SAXPY, APP]),
    ("docs/tutorial.md", &["cp -r $ROOT/examples/simulation/* .; export CFLAGS=$W", NO_CPATH]),
];

fn page(name: &str) -> String {
    fs::read_to_string(root().join(name)).unwrap()
}

fn all_pages() -> Vec<String> {
    let docs = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.filter(|name| name.ends_with(".md")).chain(["README.md".into(), "format-spec.md".into()]).collect()
}

/// The language and the text of each fenced block.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// The file that a block shows, if its first line is a comment with only that name.
fn file_name(block: &str) -> Option<&str> {
    let line = block.lines().next()?;
    let comment = line.strip_prefix("# ").or_else(|| line.strip_prefix("/* ")?.strip_suffix(" */"));
    comment.filter(|name| name.contains('.') && !name.contains(' '))
}

/// Output without what differs between machines: its numbers, and the spacing of its columns.
fn wording(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit() || c == ' ' || c == '.', "")
}

/// Runs a page's commands in their order, and checks that they print what the page shows.
fn follow(name: &str) -> Case {
    let (case, text) = (Case::new(), page(name));
    for (_, block) in blocks(&text) {
        if let Some(file) = file_name(block) {
            case.write(file, block);
        }
    }
    symlink(Machine::cuda_driver("").parent().unwrap(), case.path("gpus")).unwrap();

    let lines_of = |language| blocks(&text).filter(move |block| block.0 == language).flat_map(|block| block.1.lines());
    let before = PAGES.iter().filter(|page| page.0 == name).flat_map(|page| page.1).copied();
    let commands = lines_of("sh").filter(|line| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)));
    let script = before.chain(commands).collect::<Vec<_>>().join("\n");
    let ran = case.on(&Machine::bare(), &script.replace("~/unibin", "$SDK").replace("$HOME/unibin", "$SDK"));

    let printed = ran.stdout + &ran.stderr;
    for shown in lines_of("output") {
        let has_it = |line: &str| shown.split("...").all(|part| wording(line).contains(&wording(part)));
        assert!(printed.lines().any(has_it), "{name} shows `{shown}`, but its commands print:\n{printed}");
    }
    case
}

#[test]
fn every_command_runs() {
    for name in all_pages().iter().filter(|name| page(name).contains("```sh") && *name != "docs/tutorial.md") {
        follow(name);
    }
}

#[test]
fn the_tutorial_works_and_its_program_runs_from_an_empty_folder_on_mixed_machines() {
    let (case, customer) = (follow("docs/tutorial.md"), Case::new());
    assert_eq!(
        case.listed("shipped/libparticles.so", "images", "target"),
        "sm_80 x86-64 x86-64-v2 x86-64-v3 x86-64-v4"
    );
    case.sh(&format!("cmake --install build --prefix '{}'", customer.path("").display()));
    for file in ["simulation", "libparticles.so"] {
        let images = customer.sh(&format!("packager extract {file} -o images-{file}"));
        let image = |end: &str| images.lines().find(|file| file.ends_with(end)).unwrap();
        customer.twin(image("sm_80.cubin"), image(".ptx"));
    }
    drop(case);
    let mixed = Machine::of("sm_86,sm_90,gfx90a,cpu");
    for (device, launches) in [("0", 10), ("1", 10), ("amd", 10), ("cpu", 0), ("host", 0)] {
        let ran = customer.on(&mixed, &format!("./simulation --offload-device={device}"));
        assert!(
            ran.stdout.ends_with("bins 766 2 2 254: correct\n") && ran.events("launch").len() == launches,
            "{ran:?}"
        );
    }
}

#[test]
fn every_link_leads_somewhere() {
    for name in all_pages() {
        let text = page(&name);
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { root().join(&name) } else { root().join(&name).with_file_name(file) };
            let slug = |heading: &str| {
                heading
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
                    .trim()
                    .replace(' ', "-")
            };
            let has_anchor =
                || fs::read_to_string(&path).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            assert!(path.exists() && (anchor.is_empty() || has_anchor()), "{name}: {link}");
        }
    }
}

#[test]
fn the_reference_has_every_flag_variable_and_json_field() {
    let names = Case::new().sh(
        r#"{ for command in compile pack list extract verify check prune devices; do packager $command -h; done; linker-wrapper -h; } |
            grep -oE '^ +(-., )?--[a-z-]+' | grep -oE -e '--.*' | grep -v -e --help -e --version
        grep -rhoE '"(UNIBIN|OMP|ACC|ROCM|CUDA|LIBOMPTARGET|LIBRARY|COMPILER)_[A-Z_]+"' $ROOT/{loader,common,containers,toolchain,packager,linker-wrapper}/src | tr -d '"'"#,
    );
    let fields = Case::new().sh(r#"linker-wrapper cc $P/by_name.c $ROOT/tests/golden/v1.0.unibin -o app 2>/dev/null
        { packager list app --json; packager check app -d sm_50,host --json || true; packager devices --json; } |
            sed -n 's/^ *"\([a-z0-9_]*\)":.*/\1/p'"#);
    let (reference, names) = (page("docs/reference.md"), names + &fields);
    let missing: Vec<_> = names.lines().filter(|name| !reference.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty() && names.lines().count() > 40, "{missing:?}");
}
