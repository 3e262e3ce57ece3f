/* A parallel region in a function. The main thread has a wave to itself, so the function needs its barriers even if the
 * other threads fit in one wave. */
#include "check.h"

/* A serial call that the optimiser cannot see into keeps a kernel in generic mode. */
__attribute__((noinline, optnone)) static void step(int *count) { ++*count; }

__attribute__((noinline)) static void count_threads(int *counts) {
#pragma omp parallel
    {
#pragma omp atomic
        counts[0]++;
        if (omp_get_thread_num() == 0) counts[1] = omp_get_num_threads();
    }
}

static void in_a_function(void) {
    int counts[2] = {0}, steps = 0;
#pragma omp target teams num_teams(1) thread_limit(64) map(counts, steps)
    step(&steps), count_threads(counts);
    EXPECT(counts[0] > 0 && counts[0] == counts[1]);
}

SCENES(SCENE(in_a_function))
