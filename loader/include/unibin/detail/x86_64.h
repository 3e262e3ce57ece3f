/* Everything that the headers know about x86-64. */
#ifndef UNIBIN_DETAIL_X86_64_H
#define UNIBIN_DETAIL_X86_64_H

#ifndef __x86_64__
#error "unibin's host images are for x86-64"
#endif

/* The lowest micro-architecture level that covers the instructions that the compiler may use. */
#if defined(__AVX512F__)
#define UNIBIN__CPU_LEVEL 4
#elif defined(__AVX__) || defined(__BMI__) || defined(__BMI2__) || defined(__LZCNT__) || defined(__MOVBE__)
#define UNIBIN__CPU_LEVEL 3
#elif defined(__SSE3__) || defined(__POPCNT__)
#define UNIBIN__CPU_LEVEL 2
#else
#define UNIBIN__CPU_LEVEL 1
#endif

/* glibc gives maths functions new versions now and then. Binding the first one keeps an image that is built on a
 * new system loadable on an old one. */
#define UNIBIN__FIRST_VERSION(name) __asm__(".symver " #name "," #name "@GLIBC_2.2.5");
UNIBIN__FIRST_VERSION(exp)
UNIBIN__FIRST_VERSION(exp2)
UNIBIN__FIRST_VERSION(log)
UNIBIN__FIRST_VERSION(log2)
UNIBIN__FIRST_VERSION(pow)
UNIBIN__FIRST_VERSION(acos)
UNIBIN__FIRST_VERSION(acosf)
UNIBIN__FIRST_VERSION(asin)
UNIBIN__FIRST_VERSION(asinf)
UNIBIN__FIRST_VERSION(atan2)
UNIBIN__FIRST_VERSION(atan2f)
UNIBIN__FIRST_VERSION(cosh)
UNIBIN__FIRST_VERSION(coshf)
UNIBIN__FIRST_VERSION(exp10)
UNIBIN__FIRST_VERSION(exp10f)
UNIBIN__FIRST_VERSION(fmod)
UNIBIN__FIRST_VERSION(fmodf)
UNIBIN__FIRST_VERSION(hypot)
UNIBIN__FIRST_VERSION(hypotf)
UNIBIN__FIRST_VERSION(log10)
UNIBIN__FIRST_VERSION(log10f)
UNIBIN__FIRST_VERSION(sinh)
UNIBIN__FIRST_VERSION(sinhf)

#endif
