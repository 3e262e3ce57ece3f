#include <unibin/kernel.h>

UNIBIN_KERNEL(saxpy, (int64_t, n), (float, a), (const float *, x), (float *, y)) {
    UNIBIN_FOR(i, n) y[i] = a * x[i] + y[i];
}
