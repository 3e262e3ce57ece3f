#include <unibin/kernel.h>

#include "c_library.h"

UNIBIN_KERNEL(c_library, (float, x), (float, y), (int, n), (const char *, text), (struct results *, results)) {
    UNIBIN_FOR(i, 1) call_them_all(x, y, n, text, results + i);
}
