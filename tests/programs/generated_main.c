/* Runs the kernel that generate-kernel prints on the default device and on the host, with the same random inputs. */
#include <math.h>

#include "check.h"

UNIBIN_DECLARE_KERNEL(generated);

enum { COUNT = 400 };

int main(int argc, char **argv) {
    OK(unibin_init_args(&argc, argv));
    for (int round = 0; round < 200; round++) {
        int64_t v[4];
        union {
            double real;
            int64_t whole;
        } out[2][COUNT];
        for (int i = 0; i < 4; i++) v[i] = (int64_t)((uint64_t)mrand48() << 32 ^ (uint32_t)mrand48()) >> lrand48() % 64;
        for (int side = 0; side < 2; side++)
            OK(unibin_launch(side ? UNIBIN_HOST : UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(generated), 1,
                             UNIBIN_ARGS(UNIBIN_IN(v, 4), UNIBIN_OUT(out[side], COUNT))));
        /* The even results are reals, whose NaNs need not have the same bits. */
        for (int i = 0; i < COUNT; i++)
            if (out[0][i].whole != out[1][i].whole && (i % 2 || !isnan(out[0][i].real) || !isnan(out[1][i].real)))
                return fprintf(stderr, "round %d, result %d: %lx, and %lx on the host\n", round, i, out[0][i].whole,
                               out[1][i].whole),
                       1;
    }
    return PASSED;
}
