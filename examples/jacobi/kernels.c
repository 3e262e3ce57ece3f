#include <unibin/kernel.h>

/* One sweep over an n x n grid: each inner point becomes the mean of its neighbours. Reduces the largest change. */
UNIBIN_KERNEL(jacobi, (int64_t, n), (const double *restrict, old), (double *restrict, next), (double *, change)) {
    double largest = 0;
    UNIBIN_FOR_TEAMS(row, n - 2) {
        UNIBIN_FOR_THREADS(column, n - 2) {
            int64_t i = (row + 1) * n + column + 1;
            next[i] = 0.25 * (old[i - n] + old[i - 1] + old[i + 1] + old[i + n]);
            largest = unibin_fmax(largest, fabs(next[i] - old[i]));
        }
    }
    unibin_reduce_max(change, largest);
}
