#include <stdint.h>

struct body {
    float position[2], velocity[2];
};

/* Moves bodies of equal mass under each other's gravity for a time `dt`. */
void advance(int64_t n, const struct body *old, struct body *next, float dt);
