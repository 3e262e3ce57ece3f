/* Prints how many devices can take a program that requires shared memory, after using the default one. */
#include "check.h"
#pragma omp requires unified_shared_memory

int global = 1;
#pragma omp declare target(global)

int main(void) {
    int *heap = calloc(1, sizeof *heap), **indirect = &heap, near = 0;
    global = 2;
#pragma omp target map(close, to : near)
    **indirect = global++, near = 1;
    EXPECT(*heap == 2 && global == 3 && near == (omp_get_num_devices() == 0));
    printf("%d\n", omp_get_num_devices());
    return 42;
}
