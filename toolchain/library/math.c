/* <math.h>, on top of NVIDIA's libdevice or AMD's OCML. Each function is also there as __unibin_NAME, which LLVM's
 * intrinsics are turned into: a program may have a function of its own by the usual name. */
#ifdef __AMDGPU__
#define VENDOR_double(name) __ocml_##name##_f64
#define VENDOR_float(name) __ocml_##name##_f32
#define OWN_VARIABLE __attribute__((address_space(5)))
#define INTEGER_POWER pown
#else
#define VENDOR_double(name) __nv_##name
#define VENDOR_float(name) __nv_##name##f
#define OWN_VARIABLE
#define INTEGER_POWER powi
#endif
#define VENDOR(real, name) VENDOR_##real(name)

#define DEFINE(result, name, parameters, arguments, value) \
    result __unibin_##name parameters { return value; }    \
    WEAK result name parameters { return __unibin_##name arguments; }
#define FROM_VENDOR(real, f, result, name, theirs, parameters, arguments) \
    result VENDOR(real, theirs) parameters;                               \
    DEFINE(result, name##f, parameters, arguments, VENDOR(real, theirs) arguments)

#define ONE(real, f, name) FROM_VENDOR(real, f, real, name, name, (real x), (x))
#define TWO(real, f, name) FROM_VENDOR(real, f, real, name, name, (real x, real y), (x, y))
/* These are single instructions. */
#define BUILT_IN(real, f, name, parameters, arguments) \
    DEFINE(real, name##f, parameters, arguments, __builtin_##name##f arguments)

/* clang-format off */
#define MATH(real, f) \
    ONE(real, f, acos) ONE(real, f, acosh) ONE(real, f, asin) ONE(real, f, asinh) ONE(real, f, atan) ONE(real, f, atanh) \
    ONE(real, f, cbrt) ONE(real, f, cos) ONE(real, f, cosh) ONE(real, f, erf) ONE(real, f, erfc) ONE(real, f, exp) \
    ONE(real, f, exp10) ONE(real, f, exp2) ONE(real, f, expm1) ONE(real, f, j0) ONE(real, f, j1) ONE(real, f, lgamma) \
    ONE(real, f, log) ONE(real, f, log10) ONE(real, f, log1p) ONE(real, f, log2) ONE(real, f, logb) ONE(real, f, sin) \
    ONE(real, f, sinh) ONE(real, f, tan) ONE(real, f, tanh) ONE(real, f, tgamma) ONE(real, f, y0) ONE(real, f, y1) \
    TWO(real, f, atan2) TWO(real, f, fdim) TWO(real, f, fmod) TWO(real, f, hypot) TWO(real, f, nextafter) \
    TWO(real, f, pow) TWO(real, f, remainder) \
    FROM_VENDOR(real, f, int, ilogb, ilogb, (real x), (x)) \
    FROM_VENDOR(real, f, real, ldexp, ldexp, (real x, int n), (x, n)) \
    real VENDOR(real, INTEGER_POWER)(real x, int n); \
    real __unibin_powi##f(real x, int n) { return VENDOR(real, INTEGER_POWER)(x, n); } \
    \
    BUILT_IN(real, f, ceil, (real x), (x)) BUILT_IN(real, f, fabs, (real x), (x)) BUILT_IN(real, f, floor, (real x), (x)) \
    BUILT_IN(real, f, rint, (real x), (x)) BUILT_IN(real, f, round, (real x), (x)) BUILT_IN(real, f, sqrt, (real x), (x)) \
    BUILT_IN(real, f, trunc, (real x), (x)) BUILT_IN(real, f, copysign, (real x, real y), (x, y)) \
    BUILT_IN(real, f, fmax, (real x, real y), (x, y)) BUILT_IN(real, f, fmin, (real x, real y), (x, y)) \
    BUILT_IN(real, f, fma, (real x, real y, real z), (x, y, z)) \
    \
    DEFINE(real, nearbyint##f, (real x), (x), __builtin_rint##f(x)) \
    DEFINE(long, lrint##f, (real x), (x), (long)__builtin_rint##f(x)) \
    DEFINE(long long, llrint##f, (real x), (x), (long long)__builtin_rint##f(x)) \
    DEFINE(long, lround##f, (real x), (x), (long)__builtin_round##f(x)) \
    DEFINE(long long, llround##f, (real x), (x), (long long)__builtin_round##f(x)) \
    WEAK real scalbn##f(real x, int n) { return __unibin_ldexp##f(x, n); } \
    WEAK real scalbln##f(real x, long n) { return __unibin_ldexp##f(x, n > 9999 ? 9999 : n < -9999 ? -9999 : (int)n); } \
    WEAK real nan##f(const char *payload) { return (void)payload, __builtin_nan##f(""); } \
    WEAK void sincos##f(real x, real *sine, real *cosine) { *sine = __unibin_sin##f(x), *cosine = __unibin_cos##f(x); } \
    \
    real VENDOR(real, frexp)(real x, OWN_VARIABLE int *exponent); \
    real __unibin_frexp_fraction##f(real x) { int n; return VENDOR(real, frexp)(x, (OWN_VARIABLE int *)&n); } \
    int __unibin_frexp_exponent##f(real x) { int n; return VENDOR(real, frexp)(x, (OWN_VARIABLE int *)&n), n; } \
    WEAK real frexp##f(real x, int *n) { return *n = __unibin_frexp_exponent##f(x), __unibin_frexp_fraction##f(x); } \
    real __unibin_modf_fraction##f(real x) { \
        return __builtin_copysign##f(__builtin_isinf(x) ? 0 : x - __builtin_trunc##f(x), x); \
    } \
    WEAK real modf##f(real x, real *whole) { return *whole = __builtin_trunc##f(x), __unibin_modf_fraction##f(x); } \
    real VENDOR(real, remquo)(real x, real y, OWN_VARIABLE int *quotient); \
    WEAK real remquo##f(real x, real y, int *quotient) { \
        int own; \
        real rest = VENDOR(real, remquo)(x, y, (OWN_VARIABLE int *)&own); \
        return *quotient = own, rest; \
    }
/* clang-format on */

MATH(double, )
MATH(float, f)
