#include <unibin/kernel.h>

UNIBIN_KERNEL(first, (int *, flag)) {
    UNIBIN_FOR(i, 1) flag[i] = 0;
}

UNIBIN_KERNEL(empty, (float *, a), (float *, b), (float *, c), (float *, d)) { (void)a, (void)b, (void)c, (void)d; }

UNIBIN_KERNEL(blur, (int64_t, n), (const double *restrict, old), (double *restrict, next)) {
    UNIBIN_FOR_2D(row, n - 2, column, n - 2) {
        int64_t i = (row + 1) * n + column + 1;
        next[i] = 0.25 * (old[i - n] + old[i - 1] + old[i + 1] + old[i + n]);
    }
}
