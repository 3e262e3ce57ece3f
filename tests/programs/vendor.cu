// A kernel as CUDA and HIP programmers write them, with no kernel.h.
#ifdef __HIP__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define THREAD (__builtin_amdgcn_workitem_id_y() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())
#define __syncthreads() (__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"), __builtin_amdgcn_s_barrier())
#else
#define THREAD (threadIdx.y * blockDim.x + threadIdx.x)
#endif

__device__ int bias = 1;

template <typename T> __global__ void reverse(T *items, int n) {
    extern __shared__ int staged[];
    staged[THREAD] = items[THREAD];
    __syncthreads();
    items[THREAD] = staged[n - 1 - THREAD] + bias;
}
template __global__ void reverse<int>(int *, int);
