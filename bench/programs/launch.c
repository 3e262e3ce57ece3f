/* Prints the seconds and the allocations that an empty launch with four present arrays takes. -fopenmp builds the peer.
 */
#include "timing.h"

#ifdef _OPENMP
#define MAP _Pragma("omp target enter data map(to: a[0:N], b[0:N], c[0:N], d[0:N])")
#define LAUNCH                                                          \
    _Pragma("omp target map(tofrom: a[0:N], b[0:N], c[0:N], d[0:N])") { \
        (void)a[0], (void)b[0], (void)c[0], (void)d[0];                 \
    }
#else
#include <unibin.h>
UNIBIN_DECLARE_KERNEL(empty);
#define ALL UNIBIN_INOUT(a, N), UNIBIN_INOUT(b, N), UNIBIN_INOUT(c, N), UNIBIN_INOUT(d, N)
#define MAP UNIBIN_CHECK(unibin_map(UNIBIN_DEFAULT, UNIBIN_ARGS(ALL)));
#define LAUNCH UNIBIN_CHECK(UNIBIN_LAUNCH(empty, 1, ALL));
#endif

static _Thread_local long allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **out, size_t alignment, size_t size) {
    return allocations++, !(*out = __libc_memalign(alignment, size));
}

int main(void) {
    enum { N = 256, BATCH = 50000 };
    float a[N] = {0}, b[N] = {0}, c[N] = {0}, d[N] = {0};
    double best;
    MAP LAUNCH long before = allocations;
    TIME(best, BATCH, LAUNCH)
    printf("%g %g", best, (double)(allocations - before) / (15.0 * BATCH));
}
