/* Launches the kernels of regions.c as an OpenMP runtime would, on the default device. */
#include "check.h"

static void launch(const char *name, uint32_t teams, uint32_t threads, const unibin_arg *args, size_t count) {
    const unibin_kernel *kernel;
    OK(unibin_find_kernel(name, &kernel));
    OK(unibin_launch_grid(UNIBIN_DEFAULT, kernel, &(unibin_grid){.grid = {teams}, .block = {threads}}, args, count));
}

/* What every region takes first: two counters, and the teams' reduction buffer. */
static struct {
    uint32_t counters[2];
    void *buffer;
} environment;

static void reduction(int64_t n, uint32_t teams) {
    static double x[1000];
    double sum = 0.5;
    for (int i = 0; i < n; i++) x[i] = i;
    launch("reduction", teams, 128,
           UNIBIN_ARGS(UNIBIN_IN(&environment, 1), UNIBIN_VALUE(n), UNIBIN_INOUT(&sum, 1), UNIBIN_IN(x, n)));
    EXPECT(sum == 0.5 + (double)(n * (n - 1) / 2));
}

int main(int argc, char **argv) {
    OK(unibin_init_args(&argc, argv) || unibin_allocate(UNIBIN_DEFAULT, 1024 * sizeof(double), &environment.buffer));
    reduction(0, 1), reduction(33, 1), reduction(1000, 5), reduction(1000, 40);

    /* The thread that runs the sequential part has a warp to itself. */
    int marks[3 * 64] = {0};
    launch("generic_region", 3, 64 + 32, UNIBIN_ARGS(UNIBIN_IN(&environment, 1), UNIBIN_INOUT(marks, 3 * 64)));
    for (int i = 0; i < 3 * 64; i++) EXPECT(marks[i] == i / 64 * 20 + 3);

    unsigned out[64][7];
    launch("warp", 1, 64, UNIBIN_ARGS(UNIBIN_OUT(out, 64)));
    for (unsigned i = 0, lane = 0; i < 64; lane = ++i % 32) {
        unsigned expected[] = {
            lane < 29 ? lane + 3 : lane, lane >= 3 ? lane - 3 : lane, lane ^ 5, lane / 8 * 8 + 2, 0xaaaaaaaa, 0, 1};
        EXPECT(!memcmp(out[i], expected, sizeof expected));
    }
    return PASSED;
}
