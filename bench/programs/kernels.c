#include <unibin/kernel.h>

UNIBIN_KERNEL(first, (int *, flag)) {
    UNIBIN_FOR(i, 1) flag[i] = 0;
}

UNIBIN_KERNEL(empty, (float *, a), (float *, b), (float *, c), (float *, d)) { (void)a, (void)b, (void)c, (void)d; }
