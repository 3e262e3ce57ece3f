/* The common functions of <math.h>, on a GPU. */
#ifndef UNIBIN_DETAIL_GPU_MATH_H
#define UNIBIN_DETAIL_GPU_MATH_H

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_E 2.7182818284590452354
#define M_PI 3.14159265358979323846
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)

#define UNIBIN__TAKES_1(type) (type x)
#define UNIBIN__TAKES_2(type) (type x, type y)
#define UNIBIN__TAKES_3(type) (type x, type y, type z)
#define UNIBIN__GIVES_1 (x)
#define UNIBIN__GIVES_2 (x, y)
#define UNIBIN__GIVES_3 (x, y, z)

#define UNIBIN__FORWARD(type, name, count, callee) \
    UNIBIN__INLINE type name UNIBIN__TAKES_##count(type) { return callee UNIBIN__GIVES_##count; }

/* C++ overloads for float. As a template it yields to the double version for integer and mixed arguments. */
#ifdef __cplusplus
template <typename T> struct unibin__only_float {};
template <> struct unibin__only_float<float> {
    typedef float type;
};
#define UNIBIN__OVERLOAD(name, count)                                                                         \
    template <typename T> UNIBIN__INLINE typename unibin__only_float<T>::type name UNIBIN__TAKES_##count(T) { \
        return name##f UNIBIN__GIVES_##count;                                                                 \
    }
#else
#define UNIBIN__OVERLOAD(name, count)
#endif

/* A function that the compiler turns into instructions. */
#define UNIBIN__BUILT_IN(name, count)                           \
    UNIBIN__FORWARD(double, name, count, __builtin_##name)      \
    UNIBIN__FORWARD(float, name##f, count, __builtin_##name##f) \
    UNIBIN__OVERLOAD(name, count)

/* A function of the vendor's library, which must then be linked in. */
#define UNIBIN__FROM_LIBRARY(name, count)                                        \
    UNIBIN__C double UNIBIN__LIBRARY_DOUBLE(name) UNIBIN__TAKES_##count(double); \
    UNIBIN__C float UNIBIN__LIBRARY_FLOAT(name) UNIBIN__TAKES_##count(float);    \
    UNIBIN__FORWARD(double, name, count, UNIBIN__LIBRARY_DOUBLE(name))           \
    UNIBIN__FORWARD(float, name##f, count, UNIBIN__LIBRARY_FLOAT(name))          \
    UNIBIN__OVERLOAD(name, count)

UNIBIN__BUILT_IN(ceil, 1)
UNIBIN__BUILT_IN(copysign, 2)
UNIBIN__BUILT_IN(fabs, 1)
UNIBIN__BUILT_IN(floor, 1)
UNIBIN__BUILT_IN(fma, 3)
UNIBIN__BUILT_IN(fmax, 2)
UNIBIN__BUILT_IN(fmin, 2)
UNIBIN__BUILT_IN(rint, 1)
UNIBIN__BUILT_IN(round, 1)
UNIBIN__BUILT_IN(sqrt, 1)
UNIBIN__BUILT_IN(trunc, 1)

UNIBIN__FROM_LIBRARY(acos, 1)
UNIBIN__FROM_LIBRARY(asin, 1)
UNIBIN__FROM_LIBRARY(atan, 1)
UNIBIN__FROM_LIBRARY(atan2, 2)
UNIBIN__FROM_LIBRARY(cbrt, 1)
UNIBIN__FROM_LIBRARY(cos, 1)
UNIBIN__FROM_LIBRARY(cosh, 1)
UNIBIN__FROM_LIBRARY(erf, 1)
UNIBIN__FROM_LIBRARY(erfc, 1)
UNIBIN__FROM_LIBRARY(exp, 1)
UNIBIN__FROM_LIBRARY(exp2, 1)
UNIBIN__FROM_LIBRARY(expm1, 1)
UNIBIN__FROM_LIBRARY(fmod, 2)
UNIBIN__FROM_LIBRARY(hypot, 2)
UNIBIN__FROM_LIBRARY(log, 1)
UNIBIN__FROM_LIBRARY(log10, 1)
UNIBIN__FROM_LIBRARY(log1p, 1)
UNIBIN__FROM_LIBRARY(log2, 1)
UNIBIN__FROM_LIBRARY(pow, 2)
UNIBIN__FROM_LIBRARY(sin, 1)
UNIBIN__FROM_LIBRARY(sinh, 1)
UNIBIN__FROM_LIBRARY(tan, 1)
UNIBIN__FROM_LIBRARY(tanh, 1)

#endif
