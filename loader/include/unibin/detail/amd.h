/* The primitives that gpu.h needs from an AMD GPU. */
#ifndef UNIBIN_DETAIL_AMD_H
#define UNIBIN_DETAIL_AMD_H

#define UNIBIN__ENTRY __attribute__((amdgpu_kernel))

UNIBIN__INLINE int64_t unibin_team_id(void) { return __builtin_amdgcn_workgroup_id_x(); }
UNIBIN__INLINE int unibin_thread_id(void) { return (int)__builtin_amdgcn_workitem_id_x(); }
UNIBIN__INLINE int unibin_num_threads(void) { return __builtin_amdgcn_workgroup_size_x(); }

/* AMD counts a grid in threads. */
UNIBIN__INLINE int64_t unibin_num_teams(void) {
    return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
}

UNIBIN__INLINE void unibin_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/* The names of OCML's functions. */
#define UNIBIN__LIBRARY_DOUBLE(name) __ocml_##name##_f64
#define UNIBIN__LIBRARY_FLOAT(name) __ocml_##name##_f32

#endif
