/* For the programs that use basic.c. Each has several scenes, and runs the one that its argument names. */
#include <unibin/acc.h>
#include <unibin/omp.h>

#include "check.h"

UNIBIN_DECLARE_KERNEL(nothing);
UNIBIN_DECLARE_KERNEL(add);
UNIBIN_DECLARE_KERNEL(append);
UNIBIN_DECLARE_KERNEL(accumulate);
UNIBIN_DECLARE_KERNEL(negate);
UNIBIN_DECLARE_KERNEL(describe);
UNIBIN_DECLARE_KERNEL(call);

#define K UNIBIN_KERNEL_OF
#define D UNIBIN_DEFAULT
#define SYNC UNIBIN_ACC_SYNC
#define SCENE(name) \
    if (argc > 1 && !strcmp(argv[1], #name)) return name(), PASSED

/* Adds to an array in place, on the device's copy if there is one. */
static inline unibin_status add(int device, int *items, int64_t n, int amount) {
    return unibin_launch(device, K(add), (uint64_t)n,
                         UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(amount), UNIBIN_IN(items, n), UNIBIN_OUT(items, n)));
}
