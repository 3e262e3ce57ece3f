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

static void after_nested(void) {
    int runs = 0;
#pragma omp target teams distribute map(runs)
    for (int team = 0; team < 2; team++) {
        for (int pass = 0; pass < 2; pass++) {
#pragma omp parallel for
            for (int i = 0; i < 9; i++) {
#pragma omp parallel
#pragma omp master
#pragma omp atomic
                runs++;
            }
        }
    }
    EXPECT(runs == 2 * 2 * 9);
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

SCENES(SCENE(false_condition), SCENE(after_nested), SCENE(barriers))
