/* OpenMP target regions, and kernels that use a warp's shuffles and votes. `regions-ptx` builds them for NVIDIA. */
#include <omp.h>

void regions(long n, double *x, int *marks) {
    double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) is_device_ptr(x)
    for (long i = 0; i < n; i++) sum += x[i];

    /* Generic mode: one thread runs the loop, and wakes the others, through a function pointer, for each round. */
#pragma omp target teams is_device_ptr(marks)
    for (int round = 1, base = 10 * omp_get_team_num(); round <= 2; round++)
#pragma omp parallel
        marks[omp_get_team_num() * 64 + omp_get_thread_num()] += base + round;
}

#ifdef __NVPTX__
#pragma omp begin declare target
__attribute__((nvptx_kernel, used)) void warp(unsigned (*out)[7]) {
    int lane = __nvvm_read_ptx_sreg_tid_x() % 32;
    unsigned *own = out[__nvvm_read_ptx_sreg_tid_x()];
    own[0] = (unsigned)__nvvm_shfl_sync_down_i32(~0u, lane, 3, 31);
    own[1] = (unsigned)__nvvm_shfl_sync_up_i32(~0u, lane, 3, 0);
    own[2] = (unsigned)__nvvm_shfl_sync_bfly_i32(~0u, lane, 5, 31);
    own[3] = (unsigned)__nvvm_shfl_sync_idx_i32(~0u, lane, 2, 24 << 8 | 31); /* within groups of 8 */
    own[4] = __nvvm_vote_ballot_sync(~0u, lane % 2);
    own[5] = __nvvm_vote_all_sync(~0u, lane != 7);
    own[6] = __nvvm_vote_any_sync(~0u, lane == 7);
}
#pragma omp end declare target
#endif
