#include "check.h"

UNIBIN_DECLARE_KERNEL(reverse);

int main(void) {
    const int shapes[][2] = {{1, 32}, {5, 1}, {7, 33}, {3, 256}};
    for (int s = 0; s < 4; s++) {
        int items[1024], teams = shapes[s][0], threads = shapes[s][1], n = teams * threads;
        int64_t sums[3] = {0};
        for (int i = 0; i < n; i++) items[i] = i;
        unibin_grid grid = {.grid = {(uint32_t)teams}, .block = {(uint32_t)threads}};
        OK(unibin_launch_grid(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(reverse), &grid,
                              UNIBIN_ARGS(UNIBIN_INOUT(items, n), UNIBIN_INOUT(sums, 3))));
        for (int i = 0; i < n; i++) EXPECT(items[i] == i / threads * threads + threads - 1 - i % threads);
        for (int i = 0; i < 3; i++) EXPECT(sums[i] == n * (n - 1) / 2);
    }
    return PASSED;
}
