#include "fields.h"

#include <unibin.h>

UNIBIN_DECLARE_KERNEL(stencil);
UNIBIN_DECLARE_KERNEL(histogram);

void diffuse_and_count(int64_t n, float *values, int double_steps, int bins, int *counts) {
    void *spare;
    UNIBIN_CHECK(unibin_allocate(UNIBIN_DEFAULT, (size_t)n * sizeof *values, &spare));
    UNIBIN_CHECK(unibin_map(UNIBIN_DEFAULT, UNIBIN_ARGS(UNIBIN_IN(values, n))));
    unibin_arg there = UNIBIN_PRESENT(values, n), other = UNIBIN_DEVICE_POINTER(spare);
    for (int step = 0; step < double_steps; step++) {
        UNIBIN_CHECK(UNIBIN_LAUNCH(stencil, n, UNIBIN_VALUE(n), there, other));
        UNIBIN_CHECK(UNIBIN_LAUNCH(stencil, n, UNIBIN_VALUE(n), other, there));
    }
    UNIBIN_CHECK(UNIBIN_LAUNCH(histogram, n, UNIBIN_VALUE(n), there, UNIBIN_VALUE(bins), UNIBIN_INOUT(counts, bins)));
    UNIBIN_CHECK(unibin_unmap(UNIBIN_DEFAULT, UNIBIN_ARGS(UNIBIN_OUT(values, n))));
    UNIBIN_CHECK(unibin_free(UNIBIN_DEFAULT, spare));
}
