/* PGI's pattern: one loop has directives of both models, and the device decides which counts. */
#include <omp.h>

#include "check.h"

static void chosen_at_run_time(void) {
    static int threads[N][2], is_device[N][2];
    int is_host = acc_get_device_type() == acc_device_host;
#pragma acc data if (!is_host) copyout(threads, is_device)
    {
#pragma omp parallel for if (is_host) num_threads(3)
#pragma acc kernels if (!is_host)
#pragma acc loop independent collapse(2)
        for (int i = 0; i < N; i++)
            for (int j = 0; j < 2; j++)
                threads[i][j] = omp_get_num_threads(), is_device[i][j] = acc_on_device(acc_device_not_host);
    }
    EXPECT(is_device[N - 1][1] == !is_host && (!is_host || threads[0][0] == 3));
}

static void share_data(void) {
    double *a = ramp(N);
#pragma acc data copy(a[0 : N])
    {
#pragma omp target teams distribute parallel for
        EACH(i, N) a[i] += 1;
#pragma omp parallel for num_threads(2)
        for (int half = 0; half < 2; half++) {
#pragma acc parallel loop async(half)
            for (int i = half * N / 2; i < (half + 1) * N / 2; i++) a[i] *= 2;
        }
#pragma acc wait
    }
    EACH(i, N) EXPECT(a[i] == 2 * (i + 1));
}

SCENES(SCENE(chosen_at_run_time), SCENE(share_data))
