/* y = a * x + y, on whatever this machine has. Try --offload-model=omp|acc and --offload-device=host|nvidia|amd|N. */
#include <unibin.h>

UNIBIN_DECLARE_KERNEL(saxpy);

enum { N = 100003 };
static float x[N], y[N], expected[N];

int main(int argc, char **argv) {
    UNIBIN_CHECK(unibin_init_args(&argc, argv));

    int64_t n = N;
    float a = 2.5f;
    for (int i = 0; i < N; i++) {
        x[i] = (float)(i % 1000);
        y[i] = (float)(i % 7);
        expected[i] = a * x[i] + y[i];
    }

    UNIBIN_CHECK(UNIBIN_LAUNCH(saxpy, n, UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n)));

    int wrong = 0;
    for (int i = 0; i < N; i++) wrong += y[i] != expected[i];

    unibin_device_info device;
    unibin_model model;
    UNIBIN_CHECK(unibin_get_device_info(UNIBIN_DEFAULT, &device));
    UNIBIN_CHECK(unibin_get_model(&model));
    printf("saxpy on %s (%s), %s path: %s\n", device.name, device.architecture, model == UNIBIN_OMP ? "omp" : "acc",
           wrong ? "WRONG" : "correct");
    return wrong != 0;
}
