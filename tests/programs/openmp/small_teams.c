/* Parallel regions that have fewer threads than their team. */
#include "check.h"

/* A serial call that the optimiser cannot see into keeps a kernel in generic mode. */
__attribute__((noinline, optnone)) static void step(int *count) { ++*count; }

static void false_condition(void) {
    int runs[2][9] = {{0}};
#pragma omp target teams distribute map(runs)
    for (int team = 0; team < 2; team++) {
#pragma omp parallel for if (team)
        for (int i = 0; i < 9; i++) {
#pragma omp atomic
            runs[team][i]++;
        }
    }
    for (int i = 0; i < 9; i++) EXPECT(runs[0][i] == 1 && runs[1][i] == 1);
}

#define PRAGMA(text) _Pragma(#text)
/* The second loop reads what other threads have written in the first. */
#define REVERSE(threads)                                          \
    PRAGMA(omp parallel num_threads(threads)) {                   \
        PRAGMA(omp for)                                           \
        for (int i = 0; i < 200; i++) first[i] = i;               \
        PRAGMA(omp for)                                           \
        for (int i = 0; i < 200; i++) second[i] = first[199 - i]; \
    }

static void barriers(void) {
    for (int threads = 1; threads < 100; threads += 24) {
        int first[200] = {0}, second[200] = {0}, steps = 0;
#pragma omp target teams distribute map(first, second)
        for (int team = 0; team < 1; team++) REVERSE(threads)
        for (int i = 0; i < 200; i++) EXPECT(second[i] == 199 - i), first[i] = second[i] = 0;
#pragma omp target teams distribute map(first, second, steps)
        for (int team = 0; team < 1; team++) {
            step(&steps);
            REVERSE(threads)
        }
        for (int i = 0; i < 200; i++) EXPECT(second[i] == 199 - i);
    }
}

static void inactive(void) {
    int no = getenv("NEVER_SET") != NULL, active = 1;
#pragma omp target parallel if (parallel : no) map(active)
    active = omp_in_parallel() + omp_get_active_level();
    EXPECT(active == 0);
}

static void reductions(void) {
    for (int threads = 2; threads <= 100; threads += 31) {
        long sum = 0;
#pragma omp target teams distribute map(sum)
        for (int team = 0; team < 1; team++) {
#pragma omp parallel for num_threads(threads) reduction(+ : sum)
            for (int i = 0; i < 500; i++) sum += i;
        }
        EXPECT(sum == 124750);
    }
}

#define SCHEDULES(threads)                                                        \
    PRAGMA(omp parallel num_threads(threads)) {                                   \
        PRAGMA(omp for schedule(dynamic, 3) lastprivate(last))                    \
        for (int i = 0; i < 200; i++) counts[i]++, last = i;                      \
        PRAGMA(omp for schedule(guided) nowait)                                   \
        for (unsigned long i = 0; i < 200; i += 2) counts[i] += 10;               \
        PRAGMA(omp for schedule(dynamic) ordered)                                 \
        for (int i = 1; i < 9; i++) PRAGMA(omp ordered) digits = digits * 10 + i; \
    }

static void schedules(void) {
    for (int threads = 1; threads < 200; threads += 63) {
        int counts[200] = {0}, last = 0, steps = 0;
        long digits = 0;
#pragma omp target teams distribute map(counts, last, digits)
        for (int team = 0; team < 1; team++) SCHEDULES(threads)
#pragma omp target teams distribute map(counts, last, digits, steps)
        for (int team = 0; team < 1; team++) {
            step(&steps);
            SCHEDULES(threads)
        }
        for (int i = 0; i < 200; i++) EXPECT(counts[i] == (i % 2 ? 2 : 22));
        EXPECT(last == 199 && digits == 1234567812345678);
    }
}

SCENES(SCENE(inactive), SCENE(reductions), SCENE(schedules), SCENE(false_condition), SCENE(barriers))
