/* The kernels that most tests of the loader use. */
#include <unibin/kernel.h>

UNIBIN_GLOBAL int64_t totals[2] = {7, 0};

UNIBIN_KERNEL(nothing) {}

UNIBIN_KERNEL(add, (int64_t, n), (int, amount), (const int *, from), (int *, to)) {
    UNIBIN_FOR(i, n) to[i] = from[i] + amount;
}

/* Order matters to it, so it shows whether launches were kept in order. */
UNIBIN_KERNEL(append, (int64_t *, number), (int, digit)) {
    UNIBIN_FOR(i, 1) number[i] = number[i] * 10 + digit;
}

UNIBIN_KERNEL(accumulate) {
    UNIBIN_FOR(i, 1) totals[1] += totals[i];
}

struct vector {
    int *items;
    int64_t n;
};
UNIBIN_KERNEL(negate, (struct vector *, vector)) {
    UNIBIN_FOR(i, vector->n) vector->items[i] = -vector->items[i];
}

UNIBIN_KERNEL(describe, (int *, facts)) {
    UNIBIN_FOR(i, 1) {
        facts[i] = unibin_device_number();
        facts[1] = unibin_device_count();
        facts[2] = (int)unibin_debug_level();
        facts[3] = (int)unibin_num_teams();
    }
}

/* For CPUs only: calls back into the program. */
UNIBIN_KERNEL(call, (uintptr_t, function)) {
#if !defined(__NVPTX__) && !defined(__AMDGPU__)
    ((void (*)(int64_t))function)(unibin_team_id());
#endif
    (void)function;
}
