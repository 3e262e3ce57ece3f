#include <unibin/kernel.h>

#include "particles.h"

UNIBIN_KERNEL(nbody, (int64_t, n), (const struct body *, old), (struct body *, next), (float, dt)) {
    UNIBIN_FOR(i, n) {
        struct body own = old[i];
        for (int64_t j = 0; j < n; j++) {
            float x = old[j].position[0] - own.position[0], y = old[j].position[1] - own.position[1];
            float square = x * x + y * y + 0.01f, pull = dt / (square * sqrtf(square));
            own.velocity[0] += pull * x;
            own.velocity[1] += pull * y;
        }
        for (int axis = 0; axis < 2; axis++) own.position[axis] += dt * own.velocity[axis];
        next[i] = own;
    }
}
