/* A shared library that carries its own kernels and loader. Its callers need know nothing of unibin. */
#include <unibin.h>

UNIBIN_DECLARE_KERNEL(saxpy);

/* Returns NULL, or what went wrong. */
const char *saxpy(int64_t n, float a, const float *x, float *y) {
    unibin_status status =
        UNIBIN_LAUNCH(saxpy, n, UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n));
    return status ? unibin_last_error() : NULL;
}
