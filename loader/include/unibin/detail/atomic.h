/* Atomics and reductions, for every back end and for 32-bit and 64-bit integers, float and double. */
#ifndef UNIBIN_DETAIL_ATOMIC_H
#define UNIBIN_DETAIL_ATOMIC_H

#define UNIBIN__ADD(a, b) ((a) + (b))
#define UNIBIN__MIN(a, b) ((b) < (a) ? (b) : (a))
#define UNIBIN__MAX(a, b) ((b) > (a) ? (b) : (a))

/* C++ picks a function by overloading; C gives each type's function its own name and picks with _Generic. */
#ifdef __cplusplus
#define UNIBIN__NAME(name, suffix) unibin_##name
#else
#define UNIBIN__NAME(name, suffix) unibin__##name##_##suffix
#define UNIBIN__PICK(name, pointer)               \
    _Generic(*(pointer),                          \
        int: unibin__##name##_i,                  \
        unsigned: unibin__##name##_u,             \
        long: unibin__##name##_l,                 \
        unsigned long: unibin__##name##_ul,       \
        long long: unibin__##name##_ll,           \
        unsigned long long: unibin__##name##_ull, \
        float: unibin__##name##_f,                \
        double: unibin__##name##_d)

/* Each changes *pointer in one step and returns its old value. None orders other accesses to memory. */
#define unibin_atomic_add(pointer, value) UNIBIN__PICK(atomic_add, pointer)(pointer, value)
#define unibin_atomic_min(pointer, value) UNIBIN__PICK(atomic_min, pointer)(pointer, value)
#define unibin_atomic_max(pointer, value) UNIBIN__PICK(atomic_max, pointer)(pointer, value)
#define unibin_atomic_exchange(pointer, value) UNIBIN__PICK(atomic_exchange, pointer)(pointer, value)
#define unibin_atomic_cas(pointer, expected, value) UNIBIN__PICK(atomic_cas, pointer)(pointer, expected, value)

/* Each combines every thread's value into *pointer. All threads of the team must reach the call. */
#define unibin_reduce_sum(pointer, value) UNIBIN__PICK(reduce_sum, pointer)(pointer, value)
#define unibin_reduce_min(pointer, value) UNIBIN__PICK(reduce_min, pointer)(pointer, value)
#define unibin_reduce_max(pointer, value) UNIBIN__PICK(reduce_max, pointer)(pointer, value)
#endif

#define UNIBIN__BY_RETRY(type, operation, COMBINE)                                                       \
    type old, next;                                                                                      \
    __atomic_load(pointer, &old, __ATOMIC_RELAXED);                                                      \
    do next = COMBINE(old, value);                                                                       \
    while (!__atomic_compare_exchange(pointer, &old, &next, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    return old;

/* gcc has no built-in for a minimum, a maximum or a floating-point sum. */
#ifdef __clang__
#define UNIBIN__BY_BUILT_IN(type, operation, COMBINE) \
    return __atomic_fetch_##operation(pointer, value, __ATOMIC_RELAXED);
#else
#define UNIBIN__BY_BUILT_IN UNIBIN__BY_RETRY
#endif

#define UNIBIN__COMBINERS(type, suffix, operation, reduction, COMBINE, HOW)                    \
    UNIBIN__INLINE type UNIBIN__NAME(atomic_##operation, suffix)(type * pointer, type value) { \
        HOW(type, operation, COMBINE)                                                          \
    }                                                                                          \
    UNIBIN__INLINE void UNIBIN__NAME(reduce_##reduction, suffix)(type * pointer, type value) { \
        UNIBIN__COMBINE_TEAM(type, COMBINE, value);                                            \
        if (unibin_thread_id() == 0) UNIBIN__NAME(atomic_##operation, suffix)(pointer, value); \
    }

#define UNIBIN__ATOMICS(type, suffix, HOW_TO_COMPARE)                                                     \
    UNIBIN__COMBINERS(type, suffix, add, sum, UNIBIN__ADD, UNIBIN__BY_BUILT_IN)                           \
    UNIBIN__COMBINERS(type, suffix, min, min, UNIBIN__MIN, HOW_TO_COMPARE)                                \
    UNIBIN__COMBINERS(type, suffix, max, max, UNIBIN__MAX, HOW_TO_COMPARE)                                \
    UNIBIN__INLINE type UNIBIN__NAME(atomic_exchange, suffix)(type * pointer, type value) {               \
        type old;                                                                                         \
        __atomic_exchange(pointer, &value, &old, __ATOMIC_RELAXED);                                       \
        return old;                                                                                       \
    }                                                                                                     \
    UNIBIN__INLINE type UNIBIN__NAME(atomic_cas, suffix)(type * pointer, type expected, type value) {     \
        __atomic_compare_exchange(pointer, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        return expected;                                                                                  \
    }

UNIBIN__ATOMICS(int, i, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(unsigned, u, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(long, l, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(unsigned long, ul, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(long long, ll, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(unsigned long long, ull, UNIBIN__BY_BUILT_IN)
UNIBIN__ATOMICS(float, f, UNIBIN__BY_RETRY)
UNIBIN__ATOMICS(double, d, UNIBIN__BY_RETRY)

#endif
