/* The unibin loader: runs the kernels that are linked into a program on whatever devices the machine has.
 *
 *     UNIBIN_DECLARE_KERNEL(saxpy);
 *     UNIBIN_CHECK(unibin_init_args(&argc, argv));
 *     UNIBIN_CHECK(UNIBIN_LAUNCH(saxpy, n, UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n)));
 *
 * The calls here are portable: they take whichever code path the user has chosen. unibin/omp.h and unibin/acc.h have
 * what is particular to each. Any thread may call anything, from constructors and atexit handlers too. docs/limits.md
 * says which exit handlers come too late for a GPU's driver.
 */
#ifndef UNIBIN_H
#define UNIBIN_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <initializer_list>
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum unibin_status {
    UNIBIN_OK = 0,
    UNIBIN_ERROR_ARGUMENT = 1,      /* an argument, a flag or an environment variable is not valid */
    UNIBIN_ERROR_NO_DEVICE = 2,     /* the device asked for is not there */
    UNIBIN_ERROR_NOT_FOUND = 3,     /* no bundle has a kernel or a global of that name */
    UNIBIN_ERROR_NO_IMAGE = 4,      /* none of a kernel's images runs on the device */
    UNIBIN_ERROR_BUNDLE = 5,        /* a bundle is damaged, or was written by a later release */
    UNIBIN_ERROR_MAPPING = 6,       /* data is absent from the device, or only partly present */
    UNIBIN_ERROR_OUT_OF_MEMORY = 7, /* the device has no room, or the host has none to queue work */
    UNIBIN_ERROR_DRIVER = 8,        /* a driver or the operating system reported a failure */
    UNIBIN_ERROR_FORKED = 9,        /* this process was forked from one whose state it cannot use */
    UNIBIN_ERROR_INTERNAL = 10      /* a fault in the loader itself */
} unibin_status;

/* The message of this thread's last failed call. It lasts until the thread's next failure. */
const char *unibin_last_error(void);

/* For programs that cannot go on after an error: prints it and exits with status 1. */
#define UNIBIN_CHECK(call) \
    ((call) == UNIBIN_OK ? (void)0 : (fprintf(stderr, "error: %s\n", unibin_last_error()), exit(EXIT_FAILURE)))

/* ---- Starting ---- */

/* Finds the devices, and checks what the environment asks for. The first use of a device does this too. */
unibin_status unibin_init(void);

/* The same, after taking --offload-model and --offload-device out of main's arguments. It stops looking at "--".
 * Once the default device has been used, it is too late for --offload-device. */
unibin_status unibin_init_args(int *argc, char **argv);

typedef enum unibin_model { UNIBIN_OMP = 1, UNIBIN_ACC = 2 } unibin_model;

/* The code path that the portable calls take. */
unibin_status unibin_get_model(unibin_model *model);

/* ---- Devices ----
 *
 * A device that the program has an image for is usable, and has a number from 0 that never changes. The number after
 * the last stands for the host; it grows if a library that is loaded later makes more devices usable.
 */

#define UNIBIN_HOST (-1)      /* the CPU, working in the program's own memory */
#define UNIBIN_DEFAULT (-2)   /* this thread's default device, or else the one chosen for the process */
#define UNIBIN_NO_NUMBER (-3) /* in the info of a device that is present but not usable */

typedef enum unibin_device_type {
    UNIBIN_TYPE_NOT_HOST = 0, /* in a question: any of the last three */
    UNIBIN_TYPE_HOST = 1,
    UNIBIN_TYPE_CPU = 2, /* added by UNIBIN_HOST_DEVICES: the CPU, with memory and globals of its own */
    UNIBIN_TYPE_NVIDIA = 3,
    UNIBIN_TYPE_AMD = 4
} unibin_device_type;

/* Its strings last as long as the process. */
typedef struct unibin_device_info {
    int number;
    unibin_device_type type;
    int number_in_type;
    uint32_t cores;           /* multiprocessors, compute units or hardware threads */
    uint64_t memory;          /* in bytes */
    const char *name;         /* "NVIDIA A10" */
    const char *architecture; /* "sm_86", "gfx90a:sramecc+:xnack-", "x86-64-v3" */
    const char *driver;       /* "CUDA 12.4"; empty for a CPU */
    uint64_t reserved[4];
} unibin_device_info;

/* The usable devices: how many there are of a type, the nth of a type, and what is known of one. A negative n stands
 * for the one of that type that this thread last had as its default, or else the first. */
unibin_status unibin_count_devices(unibin_device_type type, int *count);
unibin_status unibin_find_device(unibin_device_type type, int number_in_type, int *device);
unibin_status unibin_get_device_info(int device, unibin_device_info *info);

/* The devices that are present, usable or not. The host is not among them, and an index is not a device's number. */
unibin_status unibin_count_present_devices(int *count);
unibin_status unibin_get_present_device_info(int index, unibin_device_info *info);

/* What each vendor's driver said when it was opened, or why it was not: a line each. */
unibin_status unibin_get_driver_report(const char **report);

/* Sets what UNIBIN_DEFAULT means on this thread. Giving UNIBIN_DEFAULT itself goes back to the process's choice. */
unibin_status unibin_set_default_device(int device);

/* Makes a device ready now, so that its first use does not pay for that. */
unibin_status unibin_init_device(int device);

/* What a vendor's own libraries call a GPU. The context is the primary one, which CUDA's runtime library uses too. */
typedef struct unibin_native_device {
    void *context; /* a CUcontext; NULL on AMD */
    int device;    /* a CUdevice, or HIP's number for it */
    uint64_t reserved[2];
} unibin_native_device;

unibin_status unibin_get_native_device(int device, unibin_native_device *native);

/* ---- Arguments and data ---- */

/* A kernel's argument, or an item of a data call. */
typedef struct unibin_arg {
    const void *address;
    size_t size;    /* in bytes */
    uint32_t flags; /* 0 allocates, or releases, and copies nothing */
} unibin_arg;

/* A call that maps takes FROM, and one that unmaps takes TO, so that one list can serve both. */
#define UNIBIN_MAP_TO 0x01u             /* copy to the device when the data becomes present */
#define UNIBIN_MAP_FROM 0x02u           /* copy back when it stops being present */
#define UNIBIN_MAP_ALWAYS 0x04u         /* copy whether or not it does */
#define UNIBIN_MAP_DELETE 0x08u         /* only when unmapping: drop every dynamic reference, as `finalize` does */
#define UNIBIN_MAP_PRESENT 0x10u        /* it is an error if the data is absent */
#define UNIBIN_MAP_IF_PRESENT 0x20u     /* only when updating or unmapping: it is no error if the data is absent */
#define UNIBIN_ARG_VALUE 0x40u          /* alone: the bytes at the address are the argument */
#define UNIBIN_ARG_DEVICE_POINTER 0x80u /* alone: the address is the device's already */

static inline unibin_arg unibin_make_arg(const void *address, size_t size, uint32_t flags) {
    unibin_arg arg = {address, size, flags};
    return arg;
}

/* The compiler objects if an array that is to be written is const. */
static inline void *unibin__writable(void *array) { return array; }
#define UNIBIN__OUTPUT(pointer, count, flags) \
    unibin_make_arg(unibin__writable(pointer), (size_t)(count) * sizeof *(pointer), flags)

/* Counts are in elements. An array that is present is used where it is, and is not copied either way. An empty one
 * is never an error; unless it lies in present data, a device other than the host gets NULL for it. */
#define UNIBIN_ARRAY(pointer, count, flags) unibin_make_arg(pointer, (size_t)(count) * sizeof *(pointer), flags)
#define UNIBIN_IN(pointer, count) UNIBIN_ARRAY(pointer, count, UNIBIN_MAP_TO)
#define UNIBIN_OUT(pointer, count) UNIBIN__OUTPUT(pointer, count, UNIBIN_MAP_FROM)
#define UNIBIN_INOUT(pointer, count) UNIBIN__OUTPUT(pointer, count, UNIBIN_MAP_TO | UNIBIN_MAP_FROM)
#define UNIBIN_ALLOC(pointer, count) UNIBIN_ARRAY(pointer, count, 0)
#define UNIBIN_PRESENT(pointer, count) UNIBIN_ARRAY(pointer, count, UNIBIN_MAP_PRESENT)
#define UNIBIN_DEVICE_POINTER(pointer) unibin_make_arg(pointer, 0, UNIBIN_ARG_DEVICE_POINTER)
/* The variable must have the size that the kernel declares. It is copied before the call returns. */
#define UNIBIN_VALUE(variable) unibin_make_arg(&(variable), sizeof(variable), UNIBIN_ARG_VALUE)

/* Stands for two arguments of a call: a list, which may be empty, and its length. */
#define UNIBIN_ARGS(...) UNIBIN__AFTER_FIRST({NULL, 0, 0}, __VA_ARGS__)
#ifdef __cplusplus
#define UNIBIN__AFTER_FIRST(...) \
    std::initializer_list<unibin_arg>{__VA_ARGS__}.begin() + 1, sizeof(unibin__counted({__VA_ARGS__})) - 1
extern "C++" template <size_t N> char (&unibin__counted(const unibin_arg (&)[N]))[N];
#else
#define UNIBIN__AFTER_FIRST(...) \
    (const unibin_arg[]){__VA_ARGS__} + 1, sizeof((const unibin_arg[]){__VA_ARGS__}) / sizeof(unibin_arg) - 1
#endif

/* Add a reference to each item, drop one, and copy each in the one direction that it names. Part of a mapped array may
 * be given. Unmapping or updating absent data is an error. On the host everything is present and nothing is copied. */
unibin_status unibin_map(int device, const unibin_arg *items, size_t count);
unibin_status unibin_unmap(int device, const unibin_arg *items, size_t count);
unibin_status unibin_update(int device, const unibin_arg *items, size_t count);

/* Translate between the two copies of present data. The answer is NULL if not all of it is present. */
unibin_status unibin_get_device_pointer(int device, const void *host, size_t size, void **pointer);
unibin_status unibin_get_host_pointer(int device, const void *pointer, void **host);

/* Device memory with no copy on the host. Freeing gives it up even if an error comes back. Either end of a copy may
 * be any device, or UNIBIN_HOST. */
unibin_status unibin_allocate(int device, size_t size, void **pointer);
unibin_status unibin_free(int device, void *pointer);
unibin_status unibin_copy(int to_device, void *to, int from_device, const void *from, size_t size);

/* Memory that the host can touch too, which unibin_free takes back. A GPU copies pinned memory at full speed while the
 * host goes on. The driver moves managed memory to whichever side uses it, so it can be given as a device pointer. */
unibin_status unibin_allocate_pinned(int device, size_t size, void **pointer);
unibin_status unibin_allocate_managed(int device, size_t size, void **pointer);

/* Gives the driver back the memory that the loader has kept for later mappings, so that other libraries can have it. */
unibin_status unibin_release_pool(int device);

/* Make allocated memory the device's copy of a host range, whatever the reference counts do; and undo that. */
unibin_status unibin_associate(int device, const void *host, size_t size, const void *pointer);
unibin_status unibin_disassociate(int device, const void *host);

/* ---- Kernels and device globals ---- */

typedef struct unibin_kernel unibin_kernel;

/* Name a kernel by its symbol. That makes a wrong name a link error, takes the kernel's object out of a static library,
 * and lets two shared libraries each have a kernel of one name. */
#ifdef __cplusplus
#define UNIBIN_DECLARE_KERNEL(name) extern "C" __attribute__((visibility("hidden"))) unibin_kernel UNIBIN__SYMBOL(name)
#else
#define UNIBIN_DECLARE_KERNEL(name) extern __attribute__((visibility("hidden"))) unibin_kernel UNIBIN__SYMBOL(name)
#endif
#define UNIBIN_KERNEL_OF(name) (&UNIBIN__SYMBOL(name))
#define UNIBIN__SYMBOL(name) unibin_kernel_##name

/* Fails unless the kernel's parameters have these sizes, in every variant. It loads nothing. */
unibin_status unibin_check_parameters(const unibin_kernel *kernel, const size_t *sizes, size_t count);

/* Runs a kernel to its end. `trip_count`, the number of iterations of its loop, sizes the launch; 0 is unknown. */
unibin_status unibin_launch(int device, const unibin_kernel *kernel, uint64_t trip_count, const unibin_arg *args,
                            size_t count);

#define UNIBIN_LAUNCH(name, trip_count, ...) \
    unibin_launch(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(name), trip_count, UNIBIN_ARGS(__VA_ARGS__))

/* An exact geometry, as a CUDA or HIP launch has. A y or z of 0 means 1. */
typedef struct unibin_grid {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    /* NULL: the launch is waited for. Or a CUstream or hipStream_t of the device, to leave the kernel running on; then
     * every array must be present, and stay so until the stream has been waited for. */
    void *stream;
    uint64_t reserved[2]; /* must be zero */
} unibin_grid;

unibin_status unibin_launch_grid(int device, const unibin_kernel *kernel, const unibin_grid *grid,
                                 const unibin_arg *args, size_t count);

/* Streams, for programs that link no vendor library. A CPU's only stream is NULL. Destroying one waits for it. */
unibin_status unibin_stream_create(int device, void **stream);
unibin_status unibin_stream_wait(int device, void *stream);
unibin_status unibin_stream_destroy(int device, void *stream);

/* These look up NAME or MODULE:NAME in the file that holds the address `near`, then in the executable and each library.
 * The forms without `_near` start in the caller's own file. Each variant of a module has its own copy of a global: a
 * read is of that of the program's path, and a write goes to that and to every other of its size. */
unibin_status unibin_find_kernel_near(const void *near, const char *name, const unibin_kernel **kernel);
unibin_status unibin_read_global_near(const void *near, int device, const char *name, size_t offset, void *to,
                                      size_t size);
unibin_status unibin_write_global_near(const void *near, int device, const char *name, size_t offset, const void *from,
                                       size_t size);

static inline unibin_status unibin_find_kernel(const char *name, const unibin_kernel **kernel) {
    return unibin_find_kernel_near(__func__, name, kernel);
}
static inline unibin_status unibin_read_global(int device, const char *name, size_t offset, void *to, size_t size) {
    return unibin_read_global_near(__func__, device, name, offset, to, size);
}
static inline unibin_status unibin_write_global(int device, const char *name, size_t offset, const void *from,
                                                size_t size) {
    return unibin_write_global_near(__func__, device, name, offset, from, size);
}

#ifdef __cplusplus
}
#endif

#endif
