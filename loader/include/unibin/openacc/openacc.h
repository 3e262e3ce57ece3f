/* The runtime routines of OpenACC 3.3. linker-wrapper finds this header for every source that it builds with -fopenacc.
 *
 * A routine that fails prints why and ends the process with status 1, except that acc_malloc gives NULL. */
#ifndef UNIBIN_OPENACC_H
#define UNIBIN_OPENACC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum acc_device_t {
    acc_device_current = -1,
    acc_device_none = 0,
    acc_device_default = 1,
    acc_device_host = 2, /* every core, working in the program's own memory */
    acc_device_not_host = 4,
    acc_device_nvidia = 5,
    acc_device_radeon = 8,
    acc_device_cpu = 16 /* the CPU with memory of its own, for testing */
} acc_device_t;

typedef enum acc_device_property_t {
    acc_property_memory = 1,
    acc_property_free_memory = 2,
    acc_property_shared_memory_support = 3,
    acc_property_name = 0x10001,
    acc_property_vendor = 0x10002,
    acc_property_driver = 0x10003
} acc_device_property_t;

enum { acc_async_noval = -1, acc_async_sync = -2, acc_async_default = -3 };

int acc_get_num_devices(acc_device_t type);
void acc_set_device_type(acc_device_t type);
acc_device_t acc_get_device_type(void);
void acc_set_device_num(int number, acc_device_t type);
int acc_get_device_num(acc_device_t type);
size_t acc_get_property(int number, acc_device_t type, acc_device_property_t property);
const char *acc_get_property_string(int number, acc_device_t type, acc_device_property_t property);
void acc_init(acc_device_t type);
void acc_init_device(int number, acc_device_t type);
/* These only wait for the queues, since other libraries in the process may be using the device. */
void acc_shutdown(acc_device_t type);
void acc_shutdown_device(int number, acc_device_t type);
/* The one routine that device code can call. */
int acc_on_device(acc_device_t type);

int acc_async_test(int queue);
int acc_async_test_device(int queue, int number);
int acc_async_test_all(void);
int acc_async_test_all_device(int number);
void acc_wait(int queue);
void acc_wait_device(int queue, int number);
void acc_wait_async(int queue, int waiter);
void acc_wait_device_async(int queue, int waiter, int number);
void acc_wait_all(void);
void acc_wait_all_device(int number);
void acc_wait_all_async(int waiter);
void acc_wait_all_device_async(int waiter, int number);
int acc_wait_any(int count, int queues[]);
int acc_wait_any_device(int count, int queues[], int number);
void acc_async_wait(int queue);
void acc_async_wait_all(void);
int acc_get_default_async(void);
void acc_set_default_async(int queue);

void *acc_malloc(size_t bytes);
void acc_free(void *device);
void *acc_copyin(const void *host, size_t bytes);
void *acc_pcopyin(const void *host, size_t bytes);
void *acc_present_or_copyin(const void *host, size_t bytes);
void acc_copyin_async(const void *host, size_t bytes, int queue);
void *acc_create(const void *host, size_t bytes);
void *acc_pcreate(const void *host, size_t bytes);
void *acc_present_or_create(const void *host, size_t bytes);
void acc_create_async(const void *host, size_t bytes, int queue);
void acc_copyout(void *host, size_t bytes);
void acc_copyout_async(void *host, size_t bytes, int queue);
void acc_copyout_finalize(void *host, size_t bytes);
void acc_copyout_finalize_async(void *host, size_t bytes, int queue);
void acc_delete(const void *host, size_t bytes);
void acc_delete_async(const void *host, size_t bytes, int queue);
void acc_delete_finalize(const void *host, size_t bytes);
void acc_delete_finalize_async(const void *host, size_t bytes, int queue);
void acc_update_device(const void *host, size_t bytes);
void acc_update_device_async(const void *host, size_t bytes, int queue);
void acc_update_self(void *host, size_t bytes);
void acc_update_self_async(void *host, size_t bytes, int queue);
void acc_map_data(void *host, void *device, size_t bytes);
void acc_unmap_data(void *host);
void *acc_deviceptr(const void *host);
void *acc_hostptr(const void *device);
int acc_is_present(const void *host, size_t bytes);
void acc_memcpy_to_device(void *device, const void *host, size_t bytes);
void acc_memcpy_to_device_async(void *device, const void *host, size_t bytes, int queue);
void acc_memcpy_from_device(void *host, const void *device, size_t bytes);
void acc_memcpy_from_device_async(void *host, const void *device, size_t bytes, int queue);
void acc_memcpy_device(void *to, const void *from, size_t bytes);
void acc_memcpy_device_async(void *to, const void *from, size_t bytes, int queue);
void acc_memcpy_d2d(void *to, const void *from, size_t bytes, int to_number, int from_number);
void acc_memcpy_d2d_async(void *to, const void *from, size_t bytes, int to_number, int from_number, int queue);
void acc_attach(void **pointer);
void acc_attach_async(void **pointer, int queue);
void acc_detach(void **pointer);
void acc_detach_async(void **pointer, int queue);
void acc_detach_finalize(void **pointer);
void acc_detach_finalize_async(void **pointer, int queue);

/* A queue's CUstream or hipStream_t, for a vendor's libraries. It is NULL on a CPU. */
void *acc_get_cuda_stream(int queue);
void *acc_get_hip_stream(int queue);

#ifdef __cplusplus
}
#endif

#endif
