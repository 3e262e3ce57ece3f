/* Launches vendor.cu's kernel on the default device. */
#include "check.h"

int main(int argc, char **argv) {
    int items[32], n = 32, bias = 100;
    const unibin_kernel *reverse;
    unibin_grid grid = {.grid = {1}, .block = {8, 4}, .shared_bytes = sizeof items};
    for (int i = 0; i < n; i++) items[i] = i;
    OK(unibin_init_args(&argc, argv));
    OK(unibin_find_kernel("_Z7reverseIiEvPT_i", &reverse));
    unibin_arg args[] = {UNIBIN_INOUT(items, n), UNIBIN_VALUE(n)};
    REFUSED(unibin_launch(UNIBIN_DEFAULT, reverse, 32, args, 2), ARGUMENT, "unibin_launch_grid");
    OK(unibin_launch_grid(UNIBIN_DEFAULT, reverse, &grid, args, 2));
    EXPECT(items[0] == 32 && items[31] == 1);

    OK(unibin_write_global(UNIBIN_DEFAULT, "bias", 0, &bias, sizeof bias));
    OK(unibin_stream_create(UNIBIN_DEFAULT, &grid.stream));
    REFUSED(unibin_launch_grid(UNIBIN_DEFAULT, reverse, &grid, args, 2), MAPPING, "not present");
    OK(unibin_map(UNIBIN_DEFAULT, args, 1));
    OK(unibin_launch_grid(UNIBIN_DEFAULT, reverse, &grid, args, 2));
    OK(unibin_stream_destroy(UNIBIN_DEFAULT, grid.stream));
    OK(unibin_unmap(UNIBIN_DEFAULT, args, 1));
    EXPECT(items[0] == 101 && items[31] == 132);
    return PASSED;
}
