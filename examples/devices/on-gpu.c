/* Says whether code on the default device really runs on a GPU. Only the kernel itself can tell.
 *
 * For one process per GPU, start it as: mpirun -n 4 ./on-gpu --offload-device=local-rank
 */
#include <unibin.h>

UNIBIN_DECLARE_KERNEL(introduce);

int main(int argc, char **argv) {
    int facts[5];
    unibin_device_info info;
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    UNIBIN_CHECK(UNIBIN_LAUNCH(introduce, 1, UNIBIN_OUT(facts, 5)));
    UNIBIN_CHECK(unibin_get_device_info(UNIBIN_DEFAULT, &info));
    printf("ran on %s: device %d, %s (%s)\n", facts[4] ? "a GPU" : "the CPU", facts[0], info.name, info.architecture);
    return facts[0] != info.number;
}
