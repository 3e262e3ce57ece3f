/* Runs one kernel and exits; with an argument, exits at once. -fopenmp builds the peer. */
#ifndef _OPENMP
#include <unibin.h>
UNIBIN_DECLARE_KERNEL(first);
#endif

int main(int argc, char **argv) {
    int flag = 1;
    if (argv[argc - 1] != argv[0]) return 0;
#ifdef _OPENMP
#pragma omp target map(from : flag)
    flag = 0;
#else
    UNIBIN_CHECK(UNIBIN_LAUNCH(first, 1, UNIBIN_OUT(&flag, 1)));
#endif
    return flag;
}
