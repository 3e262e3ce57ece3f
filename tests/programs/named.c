/* A kernel called NAME that stores VALUE. */
#include <unibin/kernel.h>

#ifdef INLINE
#define KERNEL UNIBIN_INLINE_KERNEL
#else
#define KERNEL UNIBIN_KERNEL
#endif
#ifndef TYPE
#define TYPE int
#endif
#if defined(UNIBIN_MODEL_OMP)
#define VALUE 100
#elif defined(UNIBIN_MODEL_ACC)
#define VALUE 200
#endif

KERNEL(NAME, (int *, out), (TYPE, extra)) {
    UNIBIN_FOR(i, 1) out[i] = VALUE + (int)extra;
}
