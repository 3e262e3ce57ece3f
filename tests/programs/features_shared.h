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

#define EACH_FUNCTION(ONE, TWO)                                                                                       \
    ONE(acos)                                                                                                         \
    ONE(asin) ONE(atan) ONE(cbrt) ONE(ceil) ONE(cos) ONE(cosh) ONE(erf) ONE(erfc) ONE(exp) ONE(exp2) ONE(expm1)       \
        ONE(fabs) ONE(floor) ONE(log) ONE(log10) ONE(log1p) ONE(log2) ONE(rint) ONE(round) ONE(sin) ONE(sinh)         \
            ONE(sqrt) ONE(tan) ONE(tanh) ONE(trunc) TWO(atan2) TWO(copysign) TWO(fmax) TWO(fmin) TWO(fmod) TWO(hypot) \
                TWO(pow)
enum { FUNCTIONS = 33 };
