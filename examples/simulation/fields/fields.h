#include <stdint.h>

/* Diffuses a ring of values for twice `double_steps` steps, and counts the result into bins. */
void diffuse_and_count(int64_t n, float *values, int double_steps, int bins, int *counts);
