//! `packager pack` and `extract`, on images that are built without `packager compile`.

use unibin_tests::{Case, Machine, tool};

const SOURCE: &str = "#ifdef __NVPTX__\n#define KERNEL nvptx_kernel\n#else\n#define KERNEL amdgpu_kernel\n#endif\n\
    struct big { char c; double d[COUNT]; };\n__attribute__((visibility(\"protected\"))) float table[10];\n\
    __attribute__((KERNEL, visibility(\"protected\"))) void scale(char c, struct big b, float *p) { *p = table[+c] + b.d[2]; }";

/// Shell functions: `ptx SM COUNT OUT`, `cubin PTXAS SM PTX OUT` and `hsaco GFX OUT`.
fn builders() -> (Case, String) {
    let case = Case::new();
    case.write("k.c", SOURCE);
    let functions = format!(
        "cu11=~/.local/share/unibin/cu11/nvidia/cuda_nvcc/bin/ptxas cu12=${{cu11/cu11/cu12}} cu13='{}'
        ptx() {{ clang-19 --target=nvptx64-nvidia-cuda -march=$1 -DCOUNT=$2 -O2 -S k.c -o \"$3\" \"${{@:4}}\"; }}
        cubin() {{ \"$1\" -arch=$2 $3 -o $4 \"${{@:5}}\"; }}
        hsaco() {{ clang-19 --target=amdgcn-amd-amdhsa -mcpu=$1 -DCOUNT=3 -nogpulib -O2 k.c -o $2 \"${{@:3}}\"; }}\n",
        tool("cuda13/nvidia/cu13/bin/ptxas").display()
    );
    (case, functions)
}

#[test]
fn images_describe_themselves_and_come_back_exactly() {
    let (case, functions) = builders();
    case.sh(&format!(
        "{functions} mkdir in; ptx sm_37 3 in/k.ptx
        for sm in sm_37 sm_60 sm_70; do cubin $cu11 $sm in/k.ptx in/$sm; done
        for sm in sm_80 sm_90 sm_90a sm_100a sm_100f; do cubin $cu12 $sm in/k.ptx in/$sm; done
        for sm in sm_75 sm_110 sm_120a sm_121f; do cubin \"$cu13\" $sm in/k.ptx in/$sm; done
        for gfx in gfx906 gfx90a:xnack+ gfx90a:xnack-:sramecc+ gfx1201; do hsaco $gfx in/$gfx; done
        packager pack in/* -o k.unibin; packager extract k.unibin -o out"
    ));
    assert_eq!(
        case.listed("k.unibin", "images", "target"),
        "sm_37 sm_60 sm_70 sm_75 sm_80 sm_90 sm_90a sm_100f sm_100a sm_110 sm_120a sm_121f sm_37 \
         gfx1201 gfx906 gfx90a:xnack+ gfx90a:sramecc+:xnack-"
    );
    assert_eq!(case.listed("k.unibin", "images", "version"), "11 11 11 13 12 12 12 12 12 13 13 13 42 5 5 5 5");
    let entries = &case.list("k.unibin")["entries"];
    assert_eq!(
        entries[0]["parameters"].to_string(),
        r#"[{"offset":0,"size":1},{"offset":8,"size":32},{"offset":40,"size":8}]"#
    );
    assert!(
        entries[1]["name"] == "table"
            && entries[1]["size"] == 40
            && entries[1]["images"].as_array().unwrap().len() == 17
    );
    let hashes = |folder| case.sh(&format!("sha256sum {folder}/* | cut -c-64 | sort"));
    assert_eq!(hashes("in"), hashes("out"));
    assert_eq!(case.sh("packager extract k.unibin -o some --arch gfx90a,SM_90,ptx | wc -l"), "4\n");

    // Order, place, repeats and earlier packing make no difference.
    case.sh("cp -r in 'else, where'; packager pack in/sm* -o a.o; ls -r else*/* | xargs -d'\\n' packager pack a.o -o again; cmp again k.unibin");
}

#[test]
fn more_than_four_kilobytes_of_parameters_are_read() {
    let (case, functions) = builders();
    case.sh(&format!("{functions} ptx sm_80 3000 k.ptx --cuda-feature=+ptx81; cubin $cu12 sm_80 k.ptx k.cubin; packager pack k.ptx k.cubin -o k.o"));
    assert_eq!(case.list("k.o")["entries"][0]["parameters"][1]["size"], 24008);
}

#[test]
fn bad_input_gets_one_message_and_the_output_is_kept() {
    let (case, functions) = builders();
    case.sh(&format!(
        "{functions} ptx sm_80 3 k.ptx; ptx sm_80 4 other.ptx; cubin $cu12 sm_80 k.ptx k.cubin; cubin $cu12 sm_80 k.ptx rel.cubin -c
        cubin $cu11 sm_80 k.ptx twice.cubin; hsaco gfx906 k.hsaco; hsaco gfx906 rel.hsaco -c; echo 'int f;' | cc -shared -xc - -o plain.so
        for file in k.cubin k.hsaco k.ptx; do head -c -60 $file >cut.$file; done; : >empty; echo old >out.o; packager pack k.ptx -o k.unibin"
    ));
    for (inputs, words) in [
        (
            "k.cubin other.ptx",
            &["kernel `scale`", "k.cubin    sm_80      (1@0, 32@8, 8@40)", "other.ptx  compute_80 (1@0, 40@8, 8@48)"][..],
        ),
        ("k.cubin twice.cubin", &["defined twice for sm_80", "k.cubin", "twice.cubin"]),
        ("k.c", &["k.c: this is neither an image", "packager compile"]),
        ("empty", &["empty: this is neither"]),
        ("plain.so", &["plain.so: ", "unibin/kernel.h"]),
        ("absent.cubin,model=omp", &["cannot read absent.cubin: No such file"]),
        (".", &["not a regular file"]),
        ("rel.cubin", &["rel.cubin: this is relocatable", "nvlink"]),
        ("rel.hsaco", &["rel.hsaco: this is relocatable"]),
        ("cut.k.cubin", &["cut.k.cubin: the file is damaged or cut short"]),
        ("cut.k.hsaco", &["cut.k.hsaco: the file is damaged or cut short"]),
        ("cut.k.ptx", &["cut.k.ptx: the file is damaged or cut short"]),
        ("k.cubin,target=sm_90", &["k.cubin: the label says sm_90, but the image was built for sm_80"]),
        ("k.cubin,colour=red", &["`colour=red` is not a label"]),
        ("k.cubin,model=cuda", &["`cuda` is not an offload model"]),
        ("k.unibin,model=omp", &["labels are for loose images"]),
    ] {
        let ran = case.fails(&Machine::bare(), &format!("packager pack {inputs} -o out.o"), words);
        assert!(ran.stderr.matches("error:").count() == 1 && case.read("out.o") == b"old\n", "{ran:?}");
    }
    case.fails(&Machine::bare(), "packager pack k.ptx -o k.ptx", &["the output would replace this input"]);
    case.fails(&Machine::bare(), "packager pack k.ptx -o no/out.o", &["cannot write in the folder no"]);
    assert_eq!(case.try_on(&Machine::bare(), "packager pack k.ptx").status, 2);
}

#[test]
fn altered_images_never_crash_the_packer() {
    let (case, functions) = builders();
    case.sh(&format!(
        "{functions} ptx sm_80 3 0; cubin $cu12 sm_100 ./0 1; hsaco gfx906 2; cc -shared -fPIC $P/basic.c -o 3"
    ));
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..400 {
        let mut bytes = case.read(&(index % 4).to_string());
        for _ in 0..12 {
            let place = random.usize(..bytes.len());
            bytes[place] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        case.write(&format!("altered/{index}"), bytes);
    }
    let statuses = case.sh("for file in altered/*; do packager pack $file -o k && packager verify k >/dev/null && echo 0 || echo $?; done | sort -u");
    assert_eq!(statuses, "0\n1\n");
}

#[test]
fn labels_add_what_an_image_cannot_say() {
    let case = Case::new();
    case.sh(
        "build() { cc $W -shared -fPIC $P/named.c -DNAME=k \"$@\"; }; build -DVALUE=1 -o a.so; build -DVALUE=2 -o b.so
        build -DVALUE=3 -mavx2 -o wide.so; packager pack wide.so a.so,TARGET=X86-64-v2,model=acc -o levels.o
        packager pack a.so,module=one b.so,module=two -o k.o; linker-wrapper cc $P/by_name.c k.o -o app",
    );
    assert_eq!(
        case.listed("levels.o", "images", "target") + " " + &case.listed("levels.o", "images", "model"),
        "x86-64-v3 x86-64-v2 both acc"
    );
    case.fails(&Machine::bare(), "packager pack wide.so,target=x86-64 -o k.o", &["built for x86-64-v3"]);
    assert_eq!(case.passes(&Machine::bare(), "./app two:k one:k").stdout, "2 1");
    case.fails(&Machine::bare(), "./app k", &["defined in two modules, `one` and `two`"]);
}

#[test]
fn ptx_saved_on_windows_is_kept_as_it_is_and_still_loads() {
    let case = Case::new();
    case.kernels("k.o", &crate::named("k", 5, "compute_80,x86-64"));
    case.sh(
        "packager extract k.o -o x; sed 's/$/\\r/' x/*.ptx >plain;  printf '\\xef\\xbb\\xbf' | cat - plain >'My K.PTX'
        linker-wrapper cc $P/by_name.c 'My K.PTX' -o app; packager extract app -o y; cmp y/* 'My K.PTX'",
    );

    assert_eq!(case.passes(&Machine::of("sm_86"), "./app k").stdout, "5");
}
