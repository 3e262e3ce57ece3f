/* A kernel for each feature of kernel.h. It is valid C and C++. */
#include <unibin/kernel.h>

#include "features_shared.h"

UNIBIN_KERNEL(visit, (int64_t, n), (int *, flat), (int *, nested)) {
    UNIBIN_FOR(i, n) flat[i] += 1;
    UNIBIN_FOR_TEAMS(row, (n + 6) / 7) {
        UNIBIN_FOR_THREADS(column, 7)
            if (row * 7 + column < n) nested[row * 7 + column] += 1;
    }
}

/* `n` is 2^32, which as a 32-bit number would be 0. */
UNIBIN_KERNEL(long_loop, (int64_t, n), (int *, count)) {
    UNIBIN_FOR(i, n) {
        if (i >= 3) break;
        unibin_atomic_add(count, (int)sizeof i);
    }
}

UNIBIN_KERNEL(parameters, (bool, flag), (signed char, small), (short, medium), (struct mixed, mixed), (float, part),
              (int64_t, large), (double *, out)) {
    UNIBIN_FOR(i, 1) out[i] = flag + small + medium + mixed.tag + mixed.weights[2] + part + (double)large;
}

/* Reverses each run of 64 items through shared memory, whatever the size of the team. */
UNIBIN_KERNEL(mirror, (int64_t, n), (int *, items)) {
    UNIBIN_SHARED(int, tile, 64);
    UNIBIN_FOR_TEAMS(run, n / 64) {
        UNIBIN_FOR_THREADS(i, 64) tile[i] = items[run * 64 + i];
        unibin_barrier();
        UNIBIN_FOR_THREADS(i, 64) items[run * 64 + i] = tile[63 - i];
        unibin_barrier();
    }
}

#define COMBINE(type, r)                                                                    \
    {                                                                                       \
        type sum = 0, least = 1000000, most = 0;                                            \
        UNIBIN_FOR(i, n) {                                                                  \
            type value = (type)(i % 1000 + 5);                                              \
            sum += value;                                                                   \
            least = value < least ? value : least;                                          \
            most = value > most ? value : most;                                             \
            unibin_atomic_add(&r.count, 2);                                                 \
            unibin_atomic_min(&r.low, value);                                               \
            unibin_atomic_max(&r.high, value);                                              \
            if (unibin_atomic_exchange(&r.swapped, 9) == 0) unibin_atomic_add(&r.count, 1); \
            unibin_atomic_cas(&r.won, 0, 3);                                                \
            unibin_atomic_cas(&r.won, 4, 5);                                                \
        }                                                                                   \
        unibin_reduce_sum(&r.sum, sum);                                                     \
        unibin_reduce_min(&r.least, least);                                                 \
        unibin_reduce_max(&r.most, most);                                                   \
    }

UNIBIN_KERNEL(combine, (int64_t, n), (struct combined *, out)) {
    COMBINE(int, out->i)
    COMBINE(uint64_t, out->ul)
    COMBINE(float, out->f)
    COMBINE(double, out->d)
    COMBINE(unsigned, out->u)
    COMBINE(int64_t, out->l)
}

/* Each atomic in turn, from `low` and `high`, which differ in their top bits. Gives the old values, and the last. */
#define EXTREMES(type, low, high)                                 \
    {                                                             \
        type *cell = &out->type##_cell, *seen = out->type##_seen; \
        *cell = high;                                             \
        seen[0] = unibin_atomic_min(cell, low);                   \
        seen[1] = unibin_atomic_max(cell, high);                  \
        seen[2] = unibin_atomic_cas(cell, low, low);              \
        seen[3] = unibin_atomic_cas(cell, high, low);             \
        seen[4] = unibin_atomic_add(cell, high);                  \
        seen[5] = unibin_atomic_exchange(cell, high);             \
    }

UNIBIN_KERNEL(extremes, (struct extremes *, out)) {
    if (unibin_team_id() != 0 || unibin_thread_id() != 0) return;
    EACH_EXTREME(EXTREMES)
}

UNIBIN_KERNEL(span, (int64_t, n), (double *, wide), (float *, narrow)) {
    double least = 1e9, most = -1e9;
    float narrow_least = 1e9f, narrow_most = -1e9f;
    UNIBIN_FOR(i, n) {
        int value = (int)(i * 37 % 101) - 50;
        least = unibin_fmin(least, value), most = unibin_fmax(most, value);
        narrow_least = unibin_fminf(narrow_least, (float)value), narrow_most = unibin_fmaxf(narrow_most, (float)value);
    }
    unibin_reduce_min(wide, least), unibin_reduce_max(wide + 1, most);
    unibin_reduce_min(narrow, narrow_least), unibin_reduce_max(narrow + 1, narrow_most);
}

UNIBIN_KERNEL(classify, (const double *, x), (int *, kinds)) {
    UNIBIN_FOR(i, 3) kinds[i] = !!isnan(x[i]) + 2 * !!isinf(x[i]) + 4 * !!isfinite((float)x[i]);
}

#define ONE(name) *wide++ = name(x), *narrow++ = name##f((float)x);
#define TWO(name) *wide++ = name(x, y), *narrow++ = name##f((float)x, (float)y);

UNIBIN_KERNEL(maths, (double, x), (double, y), (double *, wide), (float *, narrow)) {
    if (unibin_team_id() != 0 || unibin_thread_id() != 0) return;
    EACH_FUNCTION(ONE, TWO)
}
