/* Runs library_kernels.c and library_kernels.cpp. With an argument, an assertion fails. */
#include "c_library.h"
#include "check.h"

UNIBIN_DECLARE_KERNEL(c_library);
UNIBIN_DECLARE_KERNEL(standard);
UNIBIN_DECLARE_KERNEL(visit);

static void visit_every_point(int n, int m, int l) {
    int plane[200] = {0}, space[2000] = {0};
    OK(unibin_launch_grid(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(visit), &(unibin_grid){.grid = {3}, .block = {5}},
                          UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(m), UNIBIN_VALUE(l), UNIBIN_INOUT(plane, 200),
                                      UNIBIN_INOUT(space, 2000))));
    for (int p = 0; p < 200; p++) EXPECT(plane[p] == (n > 0 && p < n * m ? p / m * 100 + p % m + 1 : 0));
    for (int p = 0; p < 2000; p++) {
        int is_visited = n > 0 && p < n * m * l && p % l != 1;
        EXPECT(space[p] == (is_visited ? p / l / m * 10000 + p / l % m * 100 + p % l + 1 : 0));
    }
}

int main(int argc, char **argv) {
    static struct results results;
    const unibin_grid one = {.grid = {1}, .block = {1}};
    float x = 0.6f, y = 2.5f;
    int n = 3;
    OK(unibin_launch_grid(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(c_library), &one,
                          UNIBIN_ARGS(UNIBIN_VALUE(x), UNIBIN_VALUE(y), UNIBIN_VALUE(n), UNIBIN_IN("one, two", 9),
                                      UNIBIN_INOUT(&results, 1))));
    const char *wrong = first_difference(x, y, &results);
    if (wrong) return fprintf(stderr, "%s: %s is wrong\n", argv[0], wrong), 2;

    visit_every_point(7, 13, 11), visit_every_point(1, 90, 3), visit_every_point(2, 1, 1);
    visit_every_point(4, 0, 2), visit_every_point(-1, -1, 2);

    double values[] = {2 - argc, 2, 3, 4};
    OK(unibin_launch_grid(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(standard), &one, UNIBIN_ARGS(UNIBIN_INOUT(values, 4))));
    return PASSED;
}
