/* Jacobi relaxation of a plate with one hot edge. The grids stay on the device; only the largest change comes back. */
#include <math.h>
#include <unibin.h>

UNIBIN_DECLARE_KERNEL(jacobi);

enum { N = 48, CELLS = N * N, MOST_SWEEPS = 10000 };
static const double TOLERANCE = 1e-3;
static double grids[2][CELLS], serial[2][CELLS];

static int relax_on_device(void) {
    int64_t n = N;
    int sweeps = 0;
    UNIBIN_CHECK(unibin_map(UNIBIN_DEFAULT, UNIBIN_ARGS(UNIBIN_IN(grids, 2))));
    for (double change = INFINITY; change > TOLERANCE && sweeps < MOST_SWEEPS; sweeps++) {
        double *old = grids[sweeps % 2], *next = grids[1 - sweeps % 2];
        change = 0;
        UNIBIN_CHECK(UNIBIN_LAUNCH(jacobi, CELLS, UNIBIN_VALUE(n), UNIBIN_PRESENT(old, CELLS),
                                   UNIBIN_PRESENT(next, CELLS), UNIBIN_INOUT(&change, 1)));
    }
    UNIBIN_CHECK(unibin_unmap(UNIBIN_DEFAULT, UNIBIN_ARGS(UNIBIN_OUT(grids, 2))));
    return sweeps;
}

static int relax_serially(void) {
    int sweeps = 0;
    for (double change = INFINITY; change > TOLERANCE && sweeps < MOST_SWEEPS; sweeps++) {
        double *old = serial[sweeps % 2], *next = serial[1 - sweeps % 2];
        change = 0;
        for (int row = 1; row < N - 1; row++)
            for (int i = row * N + 1; i < (row + 1) * N - 1; i++) {
                next[i] = 0.25 * (old[i - N] + old[i - 1] + old[i + 1] + old[i + N]);
                change = fmax(change, fabs(next[i] - old[i]));
            }
    }
    return sweeps;
}

int main(int argc, char **argv) {
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    for (int i = 0; i < N; i++) grids[0][i] = grids[1][i] = serial[0][i] = serial[1][i] = 1;

    int sweeps = relax_on_device();
    int wrong = sweeps != relax_serially();
    for (int i = 0; i < CELLS; i++) wrong += !(fabs(grids[sweeps % 2][i] - serial[sweeps % 2][i]) <= 1e-12);

    unibin_device_info device;
    unibin_model model;
    UNIBIN_CHECK(unibin_get_device_info(UNIBIN_DEFAULT, &device));
    UNIBIN_CHECK(unibin_get_model(&model));
    printf("jacobi on %s (%s), %s path, %d sweeps: %s\n", device.name, device.architecture,
           model == UNIBIN_OMP ? "omp" : "acc", sweeps, wrong ? "WRONG" : "correct");
    return wrong != 0;
}
