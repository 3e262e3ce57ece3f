fn main() {
    unibin_packager::Build::new().file("src/kernels.c").arch("sm_70,sm_80,ptx,gfx90a,host").compile("kernels");
}
