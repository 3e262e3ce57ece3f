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
    struct {
        int *values, other;
    } holder = {heap, 0};
#pragma omp target map(close, tofrom : holder.values[0 : 1])
    holder.values[0] += 10;
#pragma omp target data map(close, tofrom : heap[0 : 1])
#pragma omp target map(holder, holder.values[0 : 1])
    holder.other = holder.values[0]++;
    EXPECT(*heap == 13 && holder.other == 12 && holder.values == heap);
    printf("%d\n", omp_get_num_devices());
    return 42;
}
