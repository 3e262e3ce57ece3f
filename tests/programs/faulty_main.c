/* Runs the kernel of faulty.c that its argument names, as 2 teams of 128 threads. Each leaves 256 if it is right. */
#include "check.h"

int main(int argc, char **argv) {
    const unibin_kernel *kernel;
    int out[2] = {0};
    OK(unibin_init_args(&argc, argv) || unibin_find_kernel(argv[1], &kernel));
    OK(unibin_launch_grid(UNIBIN_DEFAULT, kernel, &(unibin_grid){.grid = {2}, .block = {128}},
                          UNIBIN_ARGS(UNIBIN_INOUT(out, 2))));
    EXPECT(out[0] == 256);
    return PASSED;
}
