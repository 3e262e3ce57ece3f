/* Calls to C's library, for a device and for the host, whose own library says what is right. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Another way to spell each function, such as __builtin_. */
#ifndef PREFIX
#define PREFIX
#endif
#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)

/* clang-format off */
#define REAL_CALLS(F) \
    F(acos, x) F(acosh, y) F(asin, x) F(asinh, y) F(atan, y) F(atan2, x, y) F(atanh, x) F(cbrt, y) F(ceil, y) \
    F(copysign, y, -x) F(cos, y) F(cosh, y) F(erf, x) F(erfc, x) F(exp, y) F(exp2, y) F(expm1, x) F(fabs, -y) \
    F(fdim, y, x) F(floor, y) F(fma, x, y, y) F(fmax, x, y) F(fmin, x, y) F(fmod, y * 1e20f, 3) F(hypot, x, y) \
    F(ilogb, y) F(ldexp, y, n) F(lgamma, y) F(llrint, y) F(llround, y) F(log, y) F(log10, y) F(log1p, x) F(log2, y) \
    F(logb, y) F(lrint, y) F(lround, y) F(nearbyint, y) F(nextafter, x, y) F(pow, y, x) F(remainder, y, 2) F(rint, y) \
    F(round, y) F(scalbn, y, n) F(scalbln, y, n) F(sin, y) F(sinh, y) F(sqrt, y) F(tan, y) F(tanh, x) F(tgamma, y) \
    F(trunc, y) F(frexp, y, &exponent) F(remquo, y, 2, &quotient) F(cabs, z) F(carg, z)
#define COMPLEX_CALLS(F) \
    F(cexp, z) F(clog, z) F(cpow, z, x) F(csqrt, -z) F(csin, z) F(ccos, z) F(ctan, z) F(csinh, z) F(ccosh, z) F(ctanh, z)
/* clang-format on */

struct results {
    int count;
    struct {
        char name[12];
        double value, tolerance;
    } each[240];
};

static inline void note(struct results *results, const char *name, double value, double tolerance) {
    strcpy(results->each[results->count].name, name);
    results->each[results->count].value = value, results->each[results->count++].tolerance = tolerance;
}

#define NOTE(name, value) note(results, name, value, sizeof(value) == 4 ? 1e-5 : 1e-13);
#define WIDE(name, ...) NOTE(#name, PASTE(PREFIX, name)(__VA_ARGS__))
#define NARROW(name, ...) NOTE(#name "f", PASTE(PREFIX, name##f)(__VA_ARGS__))
#define COMPLEX(name, ...) NOTE(#name, creal(name(__VA_ARGS__))) NOTE(#name "f", cimagf(name##f(__VA_ARGS__)))
#define EXACT(value) note(results, "a string's", (double)(value), 0);

/* 0 < x < 1 < y, and `text` is "one, two". */
static inline void call_them_all(float narrow_x, float narrow_y, int n, const char *text, struct results *results) {
    double x = narrow_x, y = narrow_y, whole;
    double complex z = x + y * I;
    int exponent, quotient;
    results->count = 0;
    REAL_CALLS(WIDE) COMPLEX_CALLS(COMPLEX) {
        float x = narrow_x, y = narrow_y;
        float complex z = x + y * I;
        REAL_CALLS(NARROW)
    }
    NOTE("exponent", exponent)
    NOTE("quotient", quotient % 8) NOTE("modf", PASTE(PREFIX, modf)(y, &whole)) NOTE("whole", whole)
        NOTE("powi", __builtin_powi(y, n)) NOTE("abs", abs(-n)) NOTE("z / z", cimag(z / (z + 1)))
            NOTE("z * z", cimag(z * z))
#if (defined(__NVPTX__) || defined(__AMDGPU__)) && !defined(_OPENMP)
                NOTE("huge", creal((1 + I) * (1e308 * (y / y)) / (n - 1 + 2 * I)))
#else
        /* libgcc 12 overflows there, and so does the division in clang's headers for OpenMP. */
        NOTE("huge", 5e307)
#endif
                    NOTE("real ccosh", cimag(ccosh(1000 * y))) NOTE("cproj", creal(cproj(z)))

                        char own[40];
    size_t length = strlen(text);
    memset(own, '-', length * 4), memcpy(own, text, length), memmove(own + n, own, length), own[length * 2] = 0;
    EXACT(length)
    EXACT(strlen(strcat(own, text))) EXACT(memcmp(own + n, text, length)) EXACT(strcmp(own, text) > 0)
        EXACT(strncmp(own + n, text, length)) EXACT(strchr(text, ',') - text) EXACT(strrchr(text, 'o') - text)
            EXACT(strstr(own, text + 5) - own) EXACT(strspn(text, "eno")) EXACT(strcspn(text, " t"))
                EXACT(!memchr(text, 'w', n)) EXACT(strncpy(own, text, 30)[29]) EXACT(strlen(strncat(own, text, n)))
                    EXACT(strpbrk(text, "tw") - text)
}

/* The name of the first result that is not the host's, or NULL. */
static inline const char *first_difference(float x, float y, const struct results *found) {
    static struct results right;
    call_them_all(x, y, 3, "one, two", &right);
    for (int i = 0; i < right.count; i++) {
        double error = fabs(found->each[i].value - right.each[i].value);
        if (strcmp(found->each[i].name, right.each[i].name) ||
            !(error <= right.each[i].tolerance * fabs(right.each[i].value)))
            return right.each[i].name;
    }
    return NULL;
}
