#include "particles.h"

#include <unibin.h>

UNIBIN_DECLARE_KERNEL(nbody);

void advance(int64_t n, const struct body *old, struct body *next, float dt) {
    UNIBIN_CHECK(UNIBIN_LAUNCH(nbody, n, UNIBIN_VALUE(n), UNIBIN_IN(old, n), UNIBIN_OUT(next, n), UNIBIN_VALUE(dt)));
}
