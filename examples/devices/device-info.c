/* Starts a kernel on every device and on the host, all at once. Each reports its own number, teams and threads. */
#include <unibin/acc.h>
#include <unibin/omp.h>

UNIBIN_DECLARE_KERNEL(introduce);

int main(int argc, char **argv) {
    unibin_model model;
    int usable, present, wrong = 0;
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    UNIBIN_CHECK(unibin_get_model(&model));
    UNIBIN_CHECK(unibin_count_devices(UNIBIN_TYPE_NOT_HOST, &usable));
    UNIBIN_CHECK(unibin_count_present_devices(&present));
    printf("%d devices present, %d usable, %s path\n", present, usable, model == UNIBIN_OMP ? "omp" : "acc");

    /* The host's number is the one after the last device's. */
    int(*facts)[5] = calloc((size_t)usable + 1, sizeof *facts);
    const unibin_kernel *kernel = UNIBIN_KERNEL_OF(introduce);
    for (int device = 0; device <= usable; device++) {
        unibin_arg arg = UNIBIN_OUT(facts[device], 5);
        if (model == UNIBIN_OMP)
            UNIBIN_CHECK(unibin_omp_target(device, kernel, &(unibin_omp_clauses){.nowait = 1}, &arg, 1));
        else UNIBIN_CHECK(unibin_acc_parallel(device, 0, kernel, NULL, &arg, 1));
    }
    for (int device = 0; device <= usable; device++)
        UNIBIN_CHECK(model == UNIBIN_OMP ? unibin_omp_taskwait()
                                         : unibin_acc_wait_queues(device, UNIBIN_ACC_SYNC, NULL, 0));

    for (int device = 0; device <= usable; device++) {
        unibin_device_info info;
        UNIBIN_CHECK(unibin_get_device_info(device, &info));
        printf("device %d of %d: %s (%s), %d teams of %d threads\n", facts[device][0], facts[device][1], info.name,
               info.architecture, facts[device][2], facts[device][3]);
        wrong += facts[device][0] != device || facts[device][1] != usable;
    }
    free(facts);
    return wrong != 0;
}
