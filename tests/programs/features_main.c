/* Runs each kernel of features.c on the default device, at awkward sizes and geometries, on the path that is chosen.
 * With the argument `examples`, it runs the kernels of the examples instead. */
#include <math.h>
#include <stdbool.h>
#include <unibin/acc.h>
#include <unibin/omp.h>

#include "check.h"
#include "features_shared.h"

enum { MOST = 5000 };
static uint32_t teams, threads;

static void launch(const char *name, int64_t n, const unibin_arg *args, size_t count) {
    const unibin_kernel *kernel;
    unibin_model model;
    OK(unibin_find_kernel(name, &kernel) || unibin_get_model(&model));
    unibin_omp_clauses omp = {.num_teams = teams, .thread_limit = threads, .trip_count = (uint64_t)n};
    unibin_acc_clauses acc = {.num_gangs = teams, .vector_length = threads, .trip_count = (uint64_t)n};
    OK(model == UNIBIN_OMP ? unibin_omp_target(UNIBIN_DEFAULT, kernel, &omp, args, count)
                           : unibin_acc_parallel(UNIBIN_DEFAULT, UNIBIN_ACC_SYNC, kernel, &acc, args, count));
}

static void loops(int64_t n) {
    int flat[MOST + 1] = {0}, nested[MOST + 1] = {0};
    launch("visit", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_INOUT(flat, n + 1), UNIBIN_INOUT(nested, n + 1)));
    for (int i = 0; i <= n; i++) EXPECT(flat[i] == (i < n) && nested[i] == (i < n));
    for (int i = 0; i < n; i++) flat[i] = i;
    launch("mirror", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_INOUT(flat, n)));
    for (int i = 0; i < n; i++) EXPECT(flat[i] == (i < n / 64 * 64 ? i ^ 63 : i));
}

static void reductions(int64_t n) {
#define START {.sum = 1, .least = 77, .low = 77}
    struct combined out = {START, START, START, START, START, START};
    launch("combine", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_INOUT(&out, 1)));
    double sum = 1, least = n ? 5 : 77, most = n ? fmin((double)n, 1000) + 4 : 0;
    for (int i = 0; i < n; i++) sum += i % 1000 + 5;
#define CHECK(r)                                                                                    \
    EXPECT(r.sum == sum && r.least == least && r.most == most && r.low == least && r.high == most); \
    EXPECT(r.count == (n ? 2.0 * (double)n + 1 : 0) && r.swapped == (n ? 9 : 0) && r.won == (n ? 3 : 0));
    CHECK(out.i)
    CHECK(out.u)
    CHECK(out.l)
    CHECK(out.ul)
    CHECK(out.f)
    CHECK(out.d)
}

static void extremes(void) {
    struct extremes out;
    launch("extremes", 1, UNIBIN_ARGS(UNIBIN_OUT(&out, 1)));
#define SAW(type, low, high) \
    EXPECT(!memcmp(out.type##_seen, (type[]){high, low, high, high, low, (low) + (high)}, sizeof out.type##_seen));
    EACH_EXTREME(SAW)

    int64_t n = 1000;
    double wide[2] = {0};
    float narrow[2] = {0};
    launch("span", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_INOUT(wide, 2), UNIBIN_INOUT(narrow, 2)));
    EXPECT(wide[0] == -50 && wide[1] == 50 && narrow[0] == -50 && narrow[1] == 50);

    double x[] = {NAN, -INFINITY, 1};
    int kinds[3];
    launch("classify", 3, UNIBIN_ARGS(UNIBIN_IN(x, 3), UNIBIN_OUT(kinds, 3)));
    EXPECT(kinds[0] == 1 && kinds[1] == 2 && kinds[2] == 4);
}

static void long_loop(void) {
    int64_t n = 1ll << 32;
    int count = 0;
    launch("long_loop", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_INOUT(&count, 1)));
    EXPECT(count == 3 * 8);
}

/* Each array has one item more than the kernel is told of, which must stay as it is. */
static void examples(int64_t n) {
    static float x[MOST + 1], y[MOST + 1];
    static int steps[MOST + 1];
    float a = 2;
    int64_t first = 1;
    for (int i = 0; i <= n; i++) x[i] = (float)i, y[i] = 1, steps[i] = -1;
    launch("saxpy", n, UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n + 1)));
    launch("collatz", n, UNIBIN_ARGS(UNIBIN_VALUE(first), UNIBIN_VALUE(n), UNIBIN_INOUT(steps, n + 1)));
    for (int i = 0; i <= n; i++) EXPECT(y[i] == (i < n ? 2 * i + 1 : 1));
    for (int i = 1; i < n; i += 2) EXPECT(steps[i] == steps[i / 2] + 1); /* an even number halves */
    EXPECT(steps[n] == -1 && (n < 27 || steps[26] == 111));

    enum { WIDEST = 257 + 2 };
    static double old[WIDEST * WIDEST], next[WIDEST * WIDEST];
    int64_t side = n + 2, cells = side * side;
    double change = 0;
    if (side > WIDEST) return;
    for (int i = 0; i < cells; i++) old[i] = (double)(i / side * (i / side)), next[i] = -1;
    launch("jacobi", cells,
           UNIBIN_ARGS(UNIBIN_VALUE(side), UNIBIN_IN(old, cells), UNIBIN_INOUT(next, cells), UNIBIN_INOUT(&change, 1)));
    for (int i = 0; i < cells; i++)
        EXPECT(next[i] == (i / side % (side - 1) && i % side % (side - 1) ? old[i] + 0.5 : -1));
    EXPECT(change == (n ? 0.5 : 0));
}

static void parameters(void) {
    bool flag = true;
    signed char small = -2;
    short medium = -300;
    struct mixed mixed = {4, {0, 0, 0.5}};
    float part = 0.25f;
    int64_t large = 1ll << 40;
    double out;
    launch("parameters", 1,
           UNIBIN_ARGS(UNIBIN_VALUE(flag), UNIBIN_VALUE(small), UNIBIN_VALUE(medium), UNIBIN_VALUE(mixed),
                       UNIBIN_VALUE(part), UNIBIN_VALUE(large), UNIBIN_OUT(&out, 1)));
    EXPECT(out == (double)large - 296.25);
}

static void maths(double x, double y) {
    double wide[FUNCTIONS];
    float narrow[FUNCTIONS];
    int i = 0;
    launch("maths", 1,
           UNIBIN_ARGS(UNIBIN_VALUE(x), UNIBIN_VALUE(y), UNIBIN_OUT(wide, FUNCTIONS), UNIBIN_OUT(narrow, FUNCTIONS)));
#define CLOSE(value) \
    EXPECT(fabs(wide[i] - value) <= 1e-14 * fabs(value) && fabs(narrow[i] - value) <= 2e-6 * fabs(value)), i++;
#define ONE(name) CLOSE(name(x))
#define TWO(name) CLOSE(name(x, y))
    EACH_FUNCTION(ONE, TWO)
    EXPECT(i == FUNCTIONS);
}

int main(int argc, char **argv) {
    static const int64_t sizes[] = {0, 1, 31, 33, 63, 65, 255, 257, 1025, MOST};
    static const uint32_t geometries[][2] = {{0, 0}, {1, 1}, {3, 33}, {2, 700}};
    OK(unibin_init_args(&argc, argv));
    for (size_t g = 0; g < sizeof geometries / sizeof *geometries; g++) {
        teams = geometries[g][0], threads = geometries[g][1];
        for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++)
            argc > 1 ? examples(sizes[s]) : (loops(sizes[s]), reductions(sizes[s]));
    }
    if (argc > 1) return PASSED;
    teams = threads = 0;
    long_loop();
    extremes();
    parameters();
    maths(0.625, -0.25);
    maths(0.03125, 3);
    return PASSED;
}
