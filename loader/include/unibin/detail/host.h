/* unibin/kernel.h on the CPU, where a team is one thread. format-spec.md defines the symbols that the loader uses. */
#ifndef UNIBIN_DETAIL_HOST_H
#define UNIBIN_DETAIL_HOST_H

#include <math.h>

#include "x86_64.h"

#define UNIBIN__ON_GPU false
/* Protected, so that a variable of the same name in the program cannot take its place. */
#define UNIBIN_GLOBAL __attribute__((used, visibility("protected")))
#ifdef __cplusplus
#define UNIBIN__EXPORTED_CONSTANT extern "C" __attribute__((weak)) UNIBIN_GLOBAL const uint32_t
#else
#define UNIBIN__EXPORTED_CONSTANT __attribute__((weak)) UNIBIN_GLOBAL const uint32_t
#endif

struct unibin__team {
    uint32_t id, count;
};

UNIBIN__EXPORTED_CONSTANT __unibin_host_image[2] = {1, UNIBIN__CPU_LEVEL};
UNIBIN__BEGIN_C
__attribute__((weak)) UNIBIN_GLOBAL struct unibin_environment __unibin_environment;
__attribute__((weak, visibility("hidden"))) __thread struct unibin__team __unibin_team;
UNIBIN__END_C

UNIBIN__INLINE int64_t unibin_team_id(void) { return __unibin_team.id; }
UNIBIN__INLINE int64_t unibin_num_teams(void) { return __unibin_team.count; }
UNIBIN__INLINE int unibin_thread_id(void) { return 0; }
UNIBIN__INLINE int unibin_num_threads(void) { return 1; }
UNIBIN__INLINE void unibin_barrier(void) {}

/* Going through a pointer refuses a C++ reference, whose size is not what `sizeof` says. */
#define UNIBIN__LAYOUT(type, name) , sizeof(*(__typeof__(type) *)0), __alignof__(type)
#define UNIBIN__FIELD(type, name) __typeof__(type) name;
#define UNIBIN__ARGUMENT(type, name) unibin__buffer->name
#define UNIBIN__ONE(type, name) +1

#define UNIBIN__KERNEL(linkage, name, ...)                                                                      \
    static void name##__body UNIBIN__PARAMETERS(__VA_ARGS__);                                                   \
    UNIBIN__NO_ARRAYS(__VA_ARGS__)                                                                              \
    UNIBIN__EXPORTED_CONSTANT __unibin_params_##name[] = {0 UNIBIN__EACH(                                       \
        UNIBIN__ONE, UNIBIN__NOTHING, __VA_ARGS__) UNIBIN__EACH(UNIBIN__LAYOUT, UNIBIN__NOTHING, __VA_ARGS__)}; \
    /* Every name here has our prefix, so that it hides no type of a parameter. */                              \
    UNIBIN__C linkage UNIBIN_GLOBAL void __unibin_entry_##name(const void *unibin__bytes, uint32_t unibin__id,  \
                                                               uint32_t unibin__count) {                        \
        struct unibin__fields {                                                                                 \
            UNIBIN__EACH(UNIBIN__FIELD, UNIBIN__NOTHING, __VA_ARGS__) char unibin__end;                         \
        };                                                                                                      \
        __attribute__((unused)) const struct unibin__fields *unibin__buffer =                                   \
            (const struct unibin__fields *)unibin__bytes;                                                       \
        /* A kernel may launch another, which then runs on this thread. */                                      \
        struct unibin__team unibin__outer = __unibin_team;                                                      \
        __unibin_team.id = unibin__id;                                                                          \
        __unibin_team.count = unibin__count;                                                                    \
        name##__body(UNIBIN__EACH(UNIBIN__ARGUMENT, UNIBIN__COMMA, __VA_ARGS__));                               \
        __unibin_team = unibin__outer;                                                                          \
    }                                                                                                           \
    static void name##__body UNIBIN__PARAMETERS(__VA_ARGS__)

#define UNIBIN_SHARED(type, name, count)                     \
    static __thread __typeof__(type) name##__storage[count]; \
    __typeof__(type) *const name = name##__storage

/* Where team `team`'s contiguous share of 0 <= i < n starts. */
UNIBIN__INLINE int64_t unibin__share(int64_t n, int64_t team) {
    if (n <= 0) return 0;
    int64_t each = n / unibin_num_teams(), longer = n % unibin_num_teams();
    return team * each + (team < longer ? team : longer);
}

/* Asking for vector code also lets clang reorder a floating-point sum, as sharing out the loop has done already. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNIBIN__VECTORISE _Pragma("clang loop vectorize(enable)")
#define UNIBIN__FINITE _Pragma("float_control(precise, off)")
#else
#define UNIBIN__FINITE
#define UNIBIN__VECTORISE
#endif

#define UNIBIN_FOR_TEAMS(i, n)                                                      \
    for (int64_t i##__count = (n), i = unibin__share(i##__count, unibin_team_id()), \
                 i##__end = unibin__share(i##__count, unibin_team_id() + 1);        \
         i < i##__end; i++)
#define UNIBIN_FOR(i, n) UNIBIN__VECTORISE UNIBIN_FOR_TEAMS(i, n)
#define UNIBIN_FOR_THREADS(i, n) UNIBIN__VECTORISE for (int64_t i##__end = (n), i = 0; i < i##__end; i++)

#define UNIBIN__COMBINE_TEAM(type, COMBINE, value) ((void)0)

#endif
