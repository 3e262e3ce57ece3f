/* Prints the calls, waits, stalls and allocations of a region on a simulated GPU, once it is warm. */
#include "../simulated.h"
#include "check.h"

enum { N = 1000 };

static void show_cost_of(void (*region)(void)) {
    region(), region();
    struct cost start = cost_so_far();
    region();
    struct cost cost = cost_since(start);
    printf("%lu %lu %lu %lu", cost.calls, cost.waits, cost.stalls, cost.allocations);
}

static void sum(void) {
    long total = 0;
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (int i = 0; i < N; i++) total += i;
    EXPECT(total == N * (N - 1) / 2);
}

static void rotate(void) {
    int a[N] = {1}, b[N] = {2}, c[N] = {3};
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
        int first = a[i];
        a[i] = b[i], b[i] = c[i], c[i] = first;
    }
    EXPECT(a[0] == 2 && b[0] == 3 && c[0] == 1);
}

static void reduction(void) { show_cost_of(sum); }
static void three_arrays(void) { show_cost_of(rotate); }

SCENES(SCENE(reduction), SCENE(three_arrays))
