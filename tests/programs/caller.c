/* Defines NAME_value(), or ENTRY(), which gives what the kernel NAME of named.c stores. */
#include "check.h"

#define DECLARE(name) UNIBIN_DECLARE_KERNEL(name)
#define LAUNCH(name, ...) UNIBIN_LAUNCH(name, __VA_ARGS__)
#ifndef ENTRY
#define VALUE_OF(name) name##_value
#define ENTRY_OF(name) VALUE_OF(name)
#define ENTRY ENTRY_OF(NAME)
#endif

DECLARE(NAME);

int ENTRY(void) {
    int out = 0, extra = 0;
    UNIBIN_CHECK(LAUNCH(NAME, 1, UNIBIN_OUT(&out, 1), UNIBIN_VALUE(extra)));
    return out;
}
