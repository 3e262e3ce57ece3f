/* What the OpenMP test programs have in common. */
#include <omp.h>

#include "../scenes.h"

#define DEVICE omp_get_default_device()
#define HOST omp_get_initial_device()
#define PRESENT(address) omp_target_is_present(address, DEVICE)
