/* The OpenMP-like path: target constructs as calls, and the device routines of OpenMP 5.2 as unibin_omp_*. */
#ifndef UNIBIN_OMP_H
#define UNIBIN_OMP_H

#include <limits.h>

#include "../unibin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum unibin_omp_depend_kind {
    UNIBIN_DEPEND_IN = 1,
    UNIBIN_DEPEND_OUT = 2,
    UNIBIN_DEPEND_INOUT = 3
} unibin_omp_depend_kind;

/* Orders the constructs that one thread starts. The address is only compared. */
typedef struct unibin_omp_depend {
    const void *address;
    unibin_omp_depend_kind kind;
} unibin_omp_depend;

/* Zero, or a null pointer for the whole, leaves a clause out. Only a kernel uses the first three. */
typedef struct unibin_omp_clauses {
    uint32_t num_teams;    /* an upper limit */
    uint32_t thread_limit; /* an upper limit */
    uint64_t trip_count;
    int nowait; /* defer the construct, mapping included; its arrays must last until it has been waited for */
    const unibin_omp_depend *depend;
    size_t num_depend;
    uint64_t reserved[2]; /* must be zero */
} unibin_omp_clauses;

/* The constructs. A `target data` region is an enter and an exit. Exit and update pass over absent data, unless it is
 * marked UNIBIN_MAP_PRESENT. A construct changes a mapping's reference count once, however many items lie in it. */
unibin_status unibin_omp_target(int device, const unibin_kernel *kernel, const unibin_omp_clauses *clauses,
                                const unibin_arg *args, size_t count);
unibin_status unibin_omp_target_enter_data(int device, const unibin_omp_clauses *clauses, const unibin_arg *items,
                                           size_t count);
unibin_status unibin_omp_target_exit_data(int device, const unibin_omp_clauses *clauses, const unibin_arg *items,
                                          size_t count);
unibin_status unibin_omp_target_update(int device, const unibin_omp_clauses *clauses, const unibin_arg *items,
                                       size_t count);

/* Waits for the deferred constructs that the dependences name; with none, for all of this thread's. Gives the first
 * error among them. A construct that depends on one that failed does not run. */
unibin_status unibin_omp_taskwait_depend(const unibin_omp_depend *depend, size_t count);
static inline unibin_status unibin_omp_taskwait(void) { return unibin_omp_taskwait_depend(NULL, 0); }

/* Part of a row-major array. Each list has `num_dims` counts of elements. */
typedef struct unibin_omp_rectangle {
    size_t element_size;
    size_t num_dims;
    const size_t *volume;
    const size_t *to_offsets, *from_offsets;
    const size_t *to_dimensions, *from_dimensions;
} unibin_omp_rectangle;

unibin_status unibin_omp_target_copy(int to_device, void *to, int from_device, const void *from,
                                     const unibin_omp_rectangle *part, const unibin_omp_clauses *clauses);

/* ---- The device routines, with OpenMP's arguments and results. After a failure, see unibin_last_error(). ---- */

static inline int unibin_omp_get_num_devices(void) {
    int count = 0;
    unibin_count_devices(UNIBIN_TYPE_NOT_HOST, &count);
    return count;
}
static inline int unibin_omp_get_initial_device(void) { return unibin_omp_get_num_devices(); }
/* These two answer for host code. A kernel asks unibin_device_number() and unibin_on_gpu(). */
static inline int unibin_omp_get_device_num(void) { return unibin_omp_get_initial_device(); }
static inline int unibin_omp_is_initial_device(void) { return 1; }
static inline int unibin_omp_get_default_device(void) {
    unibin_device_info info;
    return unibin_get_device_info(UNIBIN_DEFAULT, &info) ? UNIBIN_NO_NUMBER : info.number;
}
static inline unibin_status unibin_omp_set_default_device(int device) { return unibin_set_default_device(device); }
static inline int unibin_omp_get_num_procs(void) {
    unibin_device_info info;
    return unibin_get_device_info(UNIBIN_HOST, &info) ? 1 : (int)info.cores;
}

static inline void *unibin_omp_target_alloc(size_t size, int device) {
    void *pointer = NULL;
    unibin_allocate(device, size, &pointer);
    return pointer;
}
static inline unibin_status unibin_omp_target_free(void *pointer, int device) { return unibin_free(device, pointer); }
static inline void *unibin_omp_get_mapped_ptr(const void *host, int device) {
    void *pointer = NULL;
    unibin_get_device_pointer(device, host, 0, &pointer);
    return pointer;
}
static inline int unibin_omp_target_is_present(const void *host, int device) {
    return unibin_omp_get_mapped_ptr(host, device) != NULL;
}
/* Only the host is promised the program's memory. */
static inline int unibin_omp_target_is_accessible(const void *host, size_t size, int device) {
    unibin_device_info info;
    (void)host, (void)size;
    return !unibin_get_device_info(device, &info) && info.type == UNIBIN_TYPE_HOST;
}
static inline int unibin_omp_target_associate_ptr(const void *host, const void *pointer, size_t size, size_t offset,
                                                  int device) {
    return unibin_associate(device, host, size, (const char *)pointer + offset);
}
static inline int unibin_omp_target_disassociate_ptr(const void *host, int device) {
    return unibin_disassociate(device, host);
}

static inline int unibin_omp_target_memcpy(void *to, const void *from, size_t size, size_t to_offset,
                                           size_t from_offset, int to_device, int from_device) {
    return unibin_copy(to_device, (char *)to + to_offset, from_device, (const char *)from + from_offset, size);
}
/* With both pointers NULL, these two give the number of dimensions that is supported. */
static inline int unibin_omp_target_memcpy_rect(void *to, const void *from, size_t element_size, int num_dims,
                                                const size_t *volume, const size_t *to_offsets,
                                                const size_t *from_offsets, const size_t *to_dimensions,
                                                const size_t *from_dimensions, int to_device, int from_device) {
    unibin_omp_rectangle part = {element_size, (size_t)num_dims, volume,         to_offsets,
                                 from_offsets, to_dimensions,    from_dimensions};
    return !to && !from ? INT_MAX : (int)unibin_omp_target_copy(to_device, to, from_device, from, &part, NULL);
}
static inline int unibin_omp_target_memcpy_rect_async(void *to, const void *from, size_t element_size, int num_dims,
                                                      const size_t *volume, const size_t *to_offsets,
                                                      const size_t *from_offsets, const size_t *to_dimensions,
                                                      const size_t *from_dimensions, int to_device, int from_device,
                                                      int num_depend, const unibin_omp_depend *depend) {
    unibin_omp_rectangle part = {element_size, (size_t)num_dims, volume,         to_offsets,
                                 from_offsets, to_dimensions,    from_dimensions};
    unibin_omp_clauses clauses = {0, 0, 0, 1, depend, (size_t)num_depend, {0, 0}};
    return !to && !from ? INT_MAX : (int)unibin_omp_target_copy(to_device, to, from_device, from, &part, &clauses);
}
static inline int unibin_omp_target_memcpy_async(void *to, const void *from, size_t size, size_t to_offset,
                                                 size_t from_offset, int to_device, int from_device, int num_depend,
                                                 const unibin_omp_depend *depend) {
    size_t to_end = to_offset + size, from_end = from_offset + size;
    /* An empty copy is still a task, which others may depend on. */
    return unibin_omp_target_memcpy_rect_async(size || to ? to : &size, from, 1, 1, &size, &to_offset, &from_offset,
                                               &to_end, &from_end, to_device, from_device, num_depend, depend);
}

#ifdef __cplusplus
}
#endif

#endif
