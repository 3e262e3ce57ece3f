#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Sets `best` to the seconds that a statement takes, in the quickest of 15 batches. */
#define TIME(best, batch, ...)                       \
    best = 1e9;                                      \
    for (int round = 0; round < 15; round++) {       \
        double start = now();                        \
        for (int step = 0; step < (batch); step++) { \
            __VA_ARGS__;                             \
        }                                            \
        double each = (now() - start) / (batch);     \
        best = each < best ? each : best;            \
    }
