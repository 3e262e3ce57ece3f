/* Relaxes a plate whose edges are held at 1 until it stops changing. The grids stay on the device throughout. */
#include <math.h>
#include <stdio.h>

enum { N = 12 };

int main(void) {
    static double grids[2][N * N];
    double *now = grids[0], *next = grids[1], change = 1;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) now[i * N + j] = next[i * N + j] = i == 0 || j == 0 || i == N - 1 || j == N - 1;

    int sweeps = 0;
#pragma omp target data map(tofrom : grids)
    for (; change > 1e-3; sweeps++) {
        change = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(max : change)
        for (int i = 1; i < N - 1; i++)
            for (int j = 1; j < N - 1; j++) {
                int at = i * N + j;
                next[at] = (now[at - N] + now[at + N] + now[at - 1] + now[at + 1]) / 4;
                change = fmax(change, fabs(next[at] - now[at]));
            }
        double *old = now;
        now = next, next = old;
    }

    double centre = now[N / 2 * N + N / 2];
    int is_correct = centre > 0.95 && centre < 1;
    printf("%d sweeps, centre %.6f: %s\n", sweeps, centre, is_correct ? "correct" : "WRONG");
    return !is_correct;
}
