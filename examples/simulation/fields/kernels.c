#include <unibin/kernel.h>

/* One step of diffusion on a ring. */
UNIBIN_KERNEL(stencil, (int64_t, n), (const float *, old), (float *, next)) {
    UNIBIN_FOR(i, n) next[i] = 0.5f * old[i] + 0.25f * (old[(i + n - 1) % n] + old[(i + 1) % n]);
}

/* Counts values between 0 and 1 into equal bins. */
UNIBIN_KERNEL(histogram, (int64_t, n), (const float *, values), (int, bins), (int *, counts)) {
    UNIBIN_FOR(i, n) unibin_atomic_add(&counts[(int)fminf(values[i] * (float)bins, (float)bins - 1)], 1);
}
