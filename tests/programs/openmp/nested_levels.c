/* Each thread of a parallel region sees that region's level and size, although there is another region inside it. */
#include "check.h"

#define PRAGMA(text) _Pragma(#text)
#define COUNT_AND_NEST                                                \
    {                                                                 \
        int size = omp_get_num_threads(), own = omp_get_thread_num(); \
        PRAGMA(omp atomic) found[0]++;                                \
        if (own == 0) found[1] = size;                                \
        if (omp_get_level() != 1 || own >= size) found[2] = 1;        \
        if (own == size - 1) {                                        \
            int sum = 0;                                              \
            PRAGMA(omp parallel for reduction(+ : sum))               \
            for (int i = 0; i < 10; i++) sum += i * omp_get_level();  \
            found[3] = sum;                                           \
        }                                                             \
    }
#define CHECK(directives)                                            \
    {                                                                \
        int found[4] = {0};                                          \
        directives COUNT_AND_NEST;                                   \
        EXPECT(found[0] == found[1] && !found[2] && found[3] == 90); \
    }

__attribute__((noinline)) static void count_threads(int *count) {
#pragma omp parallel
#pragma omp atomic
    *count += omp_get_level();
}

/* The optimiser treats the device library differently once several kinds of region use it. */
static void levels(void) {
    int count = 0;
#pragma omp target map(count)
    count_threads(&count);
    EXPECT(count > 0);
    CHECK(PRAGMA(omp target parallel num_threads(32) map(found)))
    CHECK(PRAGMA(omp target parallel num_threads(64) map(found)))
    CHECK(PRAGMA(omp target teams num_teams(1) thread_limit(64) map(found)) PRAGMA(omp parallel))
    CHECK(PRAGMA(omp target map(found)) PRAGMA(omp parallel num_threads(32)))
}

SCENES(SCENE(levels))
