/* Says whether a target region left the host. Exits with 1 if it did not. */
#include <omp.h>
#include <stdio.h>

int main(void) {
    int on_host = 1;
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();

    if (on_host) puts("the region ran on the host");
    else printf("the region ran on device %d of %d\n", omp_get_default_device(), omp_get_num_devices());
    return on_host;
}
