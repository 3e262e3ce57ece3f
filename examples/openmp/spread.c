/* Spreads one loop over all devices, or leaves it to the host if there is none. */
#include <omp.h>
#include <stdio.h>

enum { N = 6000 };

int main(void) {
    static float x[N], y[N];
    for (int i = 0; i < N; i++) x[i] = (float)i, y[i] = 1;

    int parts = omp_get_num_devices() > 0 ? omp_get_num_devices() : 1;
    for (int part = 0; part < parts; part++) {
        int first = N * part / parts, count = N * (part + 1) / parts - first;
#pragma omp target teams distribute parallel for device(part) nowait map(to : x[first : count]) map(y[first : count])
        for (int i = first; i < first + count; i++) y[i] += 2 * x[i];
    }
#pragma omp taskwait

    int wrong = 0;
    for (int i = 0; i < N; i++) wrong += y[i] != 2 * x[i] + 1;
    printf("%d part(s): %s\n", parts, wrong ? "WRONG" : "correct");
    return wrong != 0;
}
