/* Shared by features.c and features_main.c. */
#include <stdint.h>

struct mixed {
    char tag;
    double weights[3];
};

/* Each result of the kernel `combine`, for one type. */
#define RESULTS(type)                                          \
    struct {                                                   \
        type sum, least, most, count, low, high, swapped, won; \
    }
struct combined {
    RESULTS(int) i;
    RESULTS(unsigned) u;
    RESULTS(int64_t) l;
    RESULTS(uint64_t) ul;
    RESULTS(float) f;
    RESULTS(double) d;
};

/* Each type with a low and a high value, whose order would change if they were narrowed or their sign mistaken. */
#define EACH_EXTREME(F)                                                                                  \
    F(int, -5, 3)                                                                                        \
    F(unsigned, 3u, 0x80000001u) F(int64_t, -(1ll << 40) + 9, (1ll << 33)) F(uint64_t, 7ull, 1ull << 63) \
        F(float, -2.5f, -0.5f) F(double, -1e300, 1e-300)
#define EXTREME_FIELDS(type, low, high) type type##_cell, type##_seen[6];
struct extremes {
    EACH_EXTREME(EXTREME_FIELDS)
};

#define EACH_FUNCTION(ONE, TWO)                                                                                        \
    ONE(acos)                                                                                                          \
    ONE(asin)                                                                                                          \
    ONE(atan) ONE(cbrt) ONE(ceil) ONE(cos) ONE(cosh) ONE(erf) ONE(erfc) ONE(exp) ONE(exp2) ONE(expm1) ONE(fabs)        \
        ONE(floor) ONE(log) ONE(log10) ONE(log1p) ONE(log2) ONE(rint) ONE(round) ONE(sin) ONE(sinh) ONE(sqrt) ONE(tan) \
            ONE(tanh) ONE(trunc) TWO(atan2) TWO(copysign) TWO(fmax) TWO(fmin) TWO(fmod) TWO(hypot) TWO(pow)
enum { FUNCTIONS = 33 };
