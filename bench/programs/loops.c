/* loops saxpy|jacobi|blur N: prints the seconds that one pass of the example's kernel takes. -fopenmp builds the peer,
 * or with -DTARGET the same loops as target regions; -fopenacc builds them with its own directives. */
#include <math.h>
#include <stdint.h>

#include "timing.h"

#if defined(_OPENMP) || defined(_OPENACC)
static void saxpy(int64_t n, float a, const float *x, float *y) {
#ifdef TARGET
#pragma omp target teams TARGET map(to : x[0 : n]) map(tofrom : y[0 : n])
#elif defined(_OPENACC)
#pragma acc parallel loop copyin(x[0 : n]) copy(y[0 : n])
#else
#pragma omp parallel for
#endif
    for (int64_t i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

static double jacobi(int64_t n, const double *restrict old, double *restrict next) {
    double change = 0;
#ifdef TARGET
#pragma omp target teams TARGET reduction(max : change) map(to : old[0 : n * n]) map(tofrom : next[0 : n * n])
#elif defined(_OPENACC)
#pragma acc parallel loop reduction(max : change) copyin(old[0 : n * n]) copy(next[0 : n * n])
#else
#pragma omp parallel for reduction(max : change)
#endif
    for (int64_t row = 1; row < n - 1; row++)
        for (int64_t i = row * n + 1; i < (row + 1) * n - 1; i++) {
            next[i] = 0.25 * (old[i - n] + old[i - 1] + old[i + 1] + old[i + n]);
            /* Quicker than fmax, which must look for NaNs. */
            double moved = fabs(next[i] - old[i]);
            change = moved > change ? moved : change;
        }
    return change;
}

static void blur(int64_t n, const double *restrict old, double *restrict next) {
#pragma omp parallel for
    for (int64_t row = 1; row < n - 1; row++)
        for (int64_t i = row * n + 1; i < (row + 1) * n - 1; i++)
            next[i] = 0.25 * (old[i - n] + old[i - 1] + old[i + 1] + old[i + n]);
}
#else
#include <unibin.h>
UNIBIN_DECLARE_KERNEL(blur);
UNIBIN_DECLARE_KERNEL(saxpy);
UNIBIN_DECLARE_KERNEL(jacobi);

static void saxpy(int64_t n, float a, const float *x, float *y) {
    UNIBIN_CHECK(UNIBIN_LAUNCH(saxpy, n, UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n)));
}

static double jacobi(int64_t n, const double *old, double *next) {
    double change = 0;
    UNIBIN_CHECK(UNIBIN_LAUNCH(jacobi, n * n, UNIBIN_VALUE(n), UNIBIN_IN(old, n * n), UNIBIN_INOUT(next, n * n),
                               UNIBIN_INOUT(&change, 1)));
    return change;
}

static void blur(int64_t n, const double *old, double *next) {
    UNIBIN_CHECK(UNIBIN_LAUNCH(blur, n * n, UNIBIN_VALUE(n), UNIBIN_IN(old, n * n), UNIBIN_INOUT(next, n * n)));
}
#endif

int main(int argc, char **argv) {
    int64_t n = atol(argv[argc - 1]), cells = argv[1][0] == 's' ? n : n * n;
    int batch = (int)(40000000 / cells) + 1;
    double best, check = 0, *grids[2];
    for (int side = 0; side < 2; side++)
        grids[side] = aligned_alloc(4096, ((size_t)cells * sizeof(double) + 4095) / 4096 * 4096);
    if (argv[1][0] == 's') {
        float *x = (float *)grids[0], *y = (float *)grids[1];
        for (int64_t i = 0; i < n; i++) x[i] = y[i] = 1;
        TIME(best, batch, saxpy(n, 2, x, y))
        check = y[n - 1];
    } else {
        int pass = 0;
        for (int64_t i = 0; i < cells; i++) grids[0][i] = grids[1][i] = i < n ? 2 : 1;
        if (argv[1][0] == 'j') {
            TIME(best, batch / 4 + 1, check = jacobi(n, grids[pass % 2], grids[1 - pass % 2]), pass++)
        } else {
            TIME(best, batch / 4 + 1, blur(n, grids[pass % 2], grids[1 - pass % 2]), pass++)
            check = grids[0][2 * n + 2];
        }
    }
    printf("%g %.10g", best, check);
}
