/* Prints what each kernel of named.c that it is given the name of stores. */
#include "check.h"

int main(int argc, char **argv) {
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    for (int i = 1; i < argc; i++) {
        const unibin_kernel *kernel;
        int out = 0, extra = 0;
        UNIBIN_CHECK(unibin_find_kernel(argv[i], &kernel));
        UNIBIN_CHECK(unibin_launch(UNIBIN_DEFAULT, kernel, 1, UNIBIN_ARGS(UNIBIN_OUT(&out, 1), UNIBIN_VALUE(extra))));
        printf("%s%d", i > 1 ? " " : "", out);
    }
    return PASSED;
}
