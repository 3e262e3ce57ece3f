/* The primitives that gpu.h needs from an NVIDIA GPU. */
#ifndef UNIBIN_DETAIL_NVIDIA_H
#define UNIBIN_DETAIL_NVIDIA_H

#define UNIBIN__ENTRY __attribute__((nvptx_kernel))

UNIBIN__INLINE int64_t unibin_team_id(void) { return (uint32_t)__nvvm_read_ptx_sreg_ctaid_x(); }
UNIBIN__INLINE int64_t unibin_num_teams(void) { return (uint32_t)__nvvm_read_ptx_sreg_nctaid_x(); }
UNIBIN__INLINE int unibin_thread_id(void) { return __nvvm_read_ptx_sreg_tid_x(); }
UNIBIN__INLINE int unibin_num_threads(void) { return __nvvm_read_ptx_sreg_ntid_x(); }
UNIBIN__INLINE void unibin_barrier(void) { __syncthreads(); }

/* The names of libdevice's functions. */
#define UNIBIN__LIBRARY_DOUBLE(name) __nv_##name
#define UNIBIN__LIBRARY_FLOAT(name) __nv_##name##f

#endif
