/* Kernels that are right, unless the macro WRONG is defined. faulty_main.c checks them. */
#include <unibin/kernel.h>

UNIBIN_KERNEL(missing_barrier, (int *, out)) {
    UNIBIN_SHARED(int, tile, 128);
    tile[unibin_thread_id()] = 1;
#ifndef WRONG
    unibin_barrier();
#endif
    unibin_atomic_add(out, tile[127 - unibin_thread_id()]);
}

#ifdef WRONG
#define CHOOSE(right, wrong) wrong
#else
#define CHOOSE(right, wrong) right
#endif

UNIBIN_KERNEL(plain_sum, (int *, out)) { CHOOSE(unibin_atomic_add(out, 1), *out += 1); }

/* Only blocks race here. */
UNIBIN_KERNEL(plain_sum_of_teams, (int *, out)) {
    for (int i = 0; i < 128 && unibin_thread_id() == 0; i++)
        CHOOSE(unibin_atomic_add(out, 1), *(volatile int *)out += 1);
}

UNIBIN_KERNEL(off_by_one, (int *, out)) {
    UNIBIN_FOR(i, CHOOSE(2, 3)) out[i] = 256;
}

UNIBIN_KERNEL(shared_overrun, (int *, out)) {
    UNIBIN_SHARED(volatile int, tile, 128);
    tile[unibin_thread_id() + CHOOSE(0, 1)] = *out = 256;
}

UNIBIN_KERNEL(misaligned, (char *, out)) { *(volatile int *)(out + CHOOSE(0, 2) + out[7]) = 256; }

UNIBIN_KERNEL(divergent_barrier, (int *, out)) {
    /* A barrier does not wait for threads that have ended. */
    if (unibin_thread_id() >= 100) return;
    if (unibin_thread_id() < CHOOSE(100, 63)) unibin_barrier();
    *(volatile int *)out = 256;
    unibin_barrier();
}

UNIBIN_KERNEL(unset_shared, (int *, out)) {
    UNIBIN_SHARED(volatile int, zero, 1);
    CHOOSE(*zero = 0, );
    unibin_atomic_add(out, 1 + *zero);
}
