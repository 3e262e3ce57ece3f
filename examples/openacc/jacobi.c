/* jacobi [N]: relaxes a plate of N by N points that is hot along one edge. Nothing here is particular to unibin. */
#include <math.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 256, steps = 100;
    double *restrict old = calloc((size_t)n * n, sizeof *old), *restrict next = calloc((size_t)n * n, sizeof *next);
    double change = 0;
    if (n < 3 || !old || !next) return fprintf(stderr, "give a size from 3 that fits in memory\n"), 2;
    for (int column = 0; column < n; column++) old[column] = 100;

#pragma acc data copy(old[0 : n * n]) create(next[0 : n * n])
    for (int step = 0; step < steps; step++) {
        change = 0;
#pragma acc kernels
        {
            for (int row = 1; row < n - 1; row++)
                for (int column = 1; column < n - 1; column++) {
                    int i = row * n + column;
                    next[i] = 0.25 * (old[i - n] + old[i - 1] + old[i + 1] + old[i + n]);
                    change = fmax(change, fabs(next[i] - old[i]));
                }
            for (int row = 1; row < n - 1; row++)
                for (int column = 1; column < n - 1; column++) old[row * n + column] = next[row * n + column];
        }
    }

    acc_device_t type = acc_get_device_type();
    printf("on %s\n", acc_get_property_string(acc_get_device_num(type), type, acc_property_name));
    printf("after %d steps the largest change is %.6f, and the point below the edge has %.6f\n", steps, change,
           old[n + n / 2]);
    free(old), free(next);
}
