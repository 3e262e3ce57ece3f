/* Launches the kernel of warp.c on the default device. */
#include "check.h"

UNIBIN_DECLARE_KERNEL(warp);

int main(void) {
    unsigned out[64][7];
    unibin_grid grid = {.grid = {1}, .block = {64}};
    OK(unibin_launch_grid(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(warp), &grid, UNIBIN_ARGS(UNIBIN_OUT(out, 64))));
    for (unsigned i = 0, lane = 0; i < 64; lane = ++i % 32) {
        unsigned expected[] = {
            lane < 29 ? lane + 3 : lane, lane >= 3 ? lane - 3 : lane, lane ^ 5, lane / 8 * 8 + 2, 0xaaaaaaaa, 0, 1};
        EXPECT(!memcmp(out[i], expected, sizeof expected));
    }
    return PASSED;
}
