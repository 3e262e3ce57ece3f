/* unibin/kernel.h on a GPU. Nothing here depends on the vendor, or on the size of a warp or wave. */
#ifndef UNIBIN_DETAIL_GPU_H
#define UNIBIN_DETAIL_GPU_H

#ifdef __NVPTX__
#include "nvidia.h"
#else
#include "amd.h"
#endif
/* `packager compile` links a C library for GPUs. Any other compiler's code gets the common functions from a header. */
#ifdef UNIBIN__HAS_LIBRARY
#include <math.h>
#else
#include "gpu_math.h"
#endif

#define UNIBIN__ON_GPU true
#define UNIBIN__FINITE
#define UNIBIN_GLOBAL __attribute__((used, visibility("protected")))

UNIBIN__BEGIN_C
UNIBIN_GLOBAL struct unibin_environment __unibin_environment;
UNIBIN__END_C

#define UNIBIN__HEAD(linkage, name, ...) \
    UNIBIN__C linkage UNIBIN__ENTRY __attribute__((visibility("protected"))) void name UNIBIN__PARAMETERS(__VA_ARGS__)
/* A declaration comes first, to take any attribute that the user has put in front. */
#define UNIBIN__KERNEL(linkage, name, ...)    \
    UNIBIN__HEAD(linkage, name, __VA_ARGS__); \
    UNIBIN__SOURCE(name) UNIBIN__NO_ARRAYS(__VA_ARGS__) UNIBIN__HEAD(linkage, name, __VA_ARGS__)

#define UNIBIN_SHARED(type, name, count)                                                                    \
    static __attribute__((address_space(3), loader_uninitialized)) __typeof__(type) name##__storage[count]; \
    __typeof__(type) *const name = (__typeof__(type) *)name##__storage

/* Neighbouring threads take neighbouring values, so that their accesses to memory coalesce. */
#define UNIBIN__STRIDE(i, n, first, step) for (int64_t i##__end = (n), i = (first); i < i##__end; i += (step))
#define UNIBIN_FOR(i, n)                                                               \
    UNIBIN__STRIDE(i, n, unibin_team_id() * unibin_num_threads() + unibin_thread_id(), \
                   unibin_num_teams() * unibin_num_threads())
#define UNIBIN_FOR_TEAMS(i, n) UNIBIN__STRIDE(i, n, unibin_team_id(), unibin_num_teams())
#define UNIBIN_FOR_THREADS(i, n) UNIBIN__STRIDE(i, n, unibin_thread_id(), unibin_num_threads())

#define UNIBIN__FOR_ROWS(row, rows, j, m)                                                                     \
    for (int64_t j##__length = (m), j##__flat = unibin_team_id() * unibin_num_threads() + unibin_thread_id(), \
                 j##__all = unibin__area(rows, j##__length);                                                  \
         j##__flat < j##__all; j##__flat += unibin_num_teams() * unibin_num_threads())                        \
    UNIBIN__ONCE(row, j##__flat / j##__length)
#define UNIBIN__FOR_COLUMNS(row, j) UNIBIN__ONCE(j, j##__flat - row * j##__length)

#define UNIBIN__SLOTS 256

/* One area serves every reduction, whatever its type. */
UNIBIN__INLINE void *unibin__reduction_slots(void) {
    UNIBIN_SHARED(uint64_t, slots, UNIBIN__SLOTS);
    return slots;
}

/* Leaves the team's combined `value` in thread 0. The threads first fold their values into the slots, a slotful of
 * threads at a time; then the slots are halved until one is left. */
#define UNIBIN__COMBINE_TEAM(type, COMBINE, value)                                                           \
    do {                                                                                                     \
        typedef type __attribute__((may_alias)) slot_type;                                                   \
        slot_type *slots = (slot_type *)unibin__reduction_slots();                                           \
        int id = unibin_thread_id(), threads = unibin_num_threads();                                         \
        for (int base = 0; base < threads; base += UNIBIN__SLOTS) {                                          \
            int slot = id - base;                                                                            \
            if (slot >= 0 && slot < UNIBIN__SLOTS) slots[slot] = base ? COMBINE(slots[slot], value) : value; \
            unibin_barrier();                                                                                \
        }                                                                                                    \
        for (int left = threads < UNIBIN__SLOTS ? threads : UNIBIN__SLOTS; left > 1;) {                      \
            int kept = (left + 1) / 2;                                                                       \
            if (id + kept < left) slots[id] = COMBINE(slots[id], slots[id + kept]);                          \
            unibin_barrier();                                                                                \
            left = kept;                                                                                     \
        }                                                                                                    \
        if (id == 0) value = slots[0];                                                                       \
        /* The next reduction may have wider slots, of which another thread's would cover this one. */       \
        unibin_barrier();                                                                                    \
    } while (0)

#endif
