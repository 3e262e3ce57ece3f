//! The manual: its commands run, its links lead somewhere, and its reference is complete.

use std::fs;

use unibin_tests::{Case, Machine, root};

/// Commands that install software or run these tests. `install` and `examples` have tests of what they do.
const RUN_ELSEWHERE: [&str; 4] = ["scripts/demo", "scripts/test", "cargo install", "~/unibin/bin/linker-wrapper"];

const SAXPY: &str = "cp $ROOT/examples/saxpy/*.c .; ln -s $SDK SDK";
const APP: &str = "cp $ROOT/examples/saxpy/main.c .; linker-wrapper cc main.c all.o -o app";

/// Each page that has commands, and what makes the files that they speak of.
const PAGES: [(&str, &[&str]); 10] = [
    ("README.md", &[SAXPY, "cp $ROOT/examples/openmp/spread.c prog.c; cp $ROOT/examples/openacc/jacobi.c ."]),
    ("docs/building.md", &[]),
    ("docs/debugging.md", &["cp $ROOT/examples/openmp/jacobi.c ."]),
    ("docs/fortran.md", &["cp $ROOT/examples/fortran/* ."]),
    (
        "docs/kernels.md",
        &[
            SAXPY,
            "mkdir include; packager extract all.o -o .; mv *sm_80.cubin k.sm_80.cubin; mv *.ptx k.ptx; mv *gfx90a* k.hsaco; mv *v3.so k.so",
        ],
    ),
    ("docs/openacc.md", &["cp $ROOT/examples/openacc/jacobi.c ."]),
    ("docs/openmp.md", &["cp $ROOT/examples/openmp/jacobi.c ."]),
    ("docs/shipping.md", &[APP]),
    ("docs/troubleshooting.md", &[APP]),
    ("docs/tutorial.md", &["cp -r $ROOT/examples/simulation/* .; unset CPATH; export CFLAGS=$W"]),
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

/// Runs a page's commands, in their order.
fn follow(name: &str) -> Case {
    let (case, text) = (Case::new(), page(name));
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let lines = blocks.flat_map(str::lines).filter(|line| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)));
    let before = PAGES.iter().find(|page| page.0 == name).unwrap().1;
    case.kernels("all.o", &format!("$ROOT/examples/saxpy/kernels.c --arch {}", unibin_tests::ALL_TARGETS));
    // The one command that asks for a GPU gets a simulated one.
    let script = before.iter().copied().chain(lines).collect::<Vec<_>>().join("\n");
    match script.split_once("./app --offload-model=omp --offload-device=amd\n") {
        None => drop(case.sh(&script)),
        Some((build, rest)) => {
            case.sh(build);
            let ran = case.on(&Machine::of("gfx90a"), &script[build.len()..script.len() - rest.len()]);
            assert_eq!(ran.events("launch").len(), 1);
            case.sh(rest);
        }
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
