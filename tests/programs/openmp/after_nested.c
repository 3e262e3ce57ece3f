/* A parallel region that runs after a nested one has ended. */
#include "check.h"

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

SCENES(SCENE(after_nested))
