/* What the OpenACC test programs have in common. */
#include <openacc.h>

#include "../scenes.h"

/* Whether the device has memory of its own. */
#define IS_SEPARATE (acc_get_device_type() != acc_device_host)
#define EACH(i, n) for (int i = 0; i < (n); i++)

enum { N = 70 };

static inline double *ramp(int count) {
    double *values = (double *)malloc((size_t)count * sizeof *values);
    EACH(i, count) values[i] = i;
    return values;
}
