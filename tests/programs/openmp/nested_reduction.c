/* A reduction in a nested parallel region. It is alone in its program, so that the optimiser can specialise the device
 * library for it. */
#include "check.h"

static void reduction(void) {
    long total = 0;
#pragma omp target teams distribute num_teams(2) thread_limit(156) map(total)
    for (int team = 0; team < 2; team++) {
#pragma omp parallel for
        for (int i = 0; i < 156; i++) {
            int sum = 0;
#pragma omp parallel for reduction(+ : sum)
            for (int j = 0; j < 10; j++) sum += j;
#pragma omp atomic
            total += sum;
        }
    }
    EXPECT(total == 2 * 156 * 45);
}

SCENES(SCENE(reduction))
