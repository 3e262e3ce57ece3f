/* The unibin loader: runs the kernels that are linked into a program on whatever devices the machine has.
 *
 *     UNIBIN_DECLARE_KERNEL(saxpy);
 *     UNIBIN_CHECK(unibin_init_args(&argc, argv));
 *     UNIBIN_CHECK(UNIBIN_LAUNCH(saxpy, n, UNIBIN_VALUE(n), UNIBIN_VALUE(a), UNIBIN_IN(x, n), UNIBIN_INOUT(y, n)));
 *
 * The loader has two code paths, one modelled on OpenMP and one on OpenACC. The calls in this file are portable: they
 * take whichever path the user has chosen. unibin/omp.h and unibin/acc.h declare the calls that are particular to each.
 * Any thread may call any function, from constructors and atexit handlers too. docs/limits.md says which exit handlers
 * run too late for a GPU's driver.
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

/* Does what unibin_init does, after removing --offload-model and --offload-device from main's arguments. Arguments
 * after "--" are left alone. Call it before the default device is first used, or --offload-device comes too late. */
unibin_status unibin_init_args(int *argc, char **argv);

typedef enum unibin_model { UNIBIN_OMP = 1, UNIBIN_ACC = 2 } unibin_model;

/* The code path that the portable calls take. */
unibin_status unibin_get_model(unibin_model *model);

/* ---- Devices ----
 *
 * A device is usable if the program has an image for it. Usable devices are numbered from 0, and a device keeps its
 * number. The number after the last stands for the host, and grows if a library that is loaded later makes more devices
 * usable.
 */

#define UNIBIN_HOST (-1)      /* the CPU, working in the program's own memory */
#define UNIBIN_DEFAULT (-2)   /* this thread's default device, or else the one chosen for the process */
#define UNIBIN_NO_NUMBER (-3) /* in the info of a device that is present but not usable */

typedef enum unibin_device_type {
    UNIBIN_TYPE_NOT_HOST = 0, /* only in a query: matches a CPU device or any GPU */
    UNIBIN_TYPE_HOST = 1,
    UNIBIN_TYPE_CPU = 2, /* added by UNIBIN_HOST_DEVICES: the CPU, with memory and globals of its own */
    UNIBIN_TYPE_NVIDIA = 3,
    UNIBIN_TYPE_AMD = 4
} unibin_device_type;

/* What is known about a device. The strings stay valid as long as the process runs. */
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

/* Count the usable devices of a type, find the one with a given number within its type, and describe a device. A
 * negative `number_in_type` finds the device of that type that this thread last had as its default, or else the
 * first. */
unibin_status unibin_count_devices(unibin_device_type type, int *count);
unibin_status unibin_find_device(unibin_device_type type, int number_in_type, int *device);
unibin_status unibin_get_device_info(int device, unibin_device_info *info);

/* Count and describe every device of the machine, usable or not. The host is not among them. `index` is a position in
 * this list, not a device number. */
unibin_status unibin_count_present_devices(int *count);
unibin_status unibin_get_present_device_info(int index, unibin_device_info *info);

/* Gives one line for each vendor's driver: what it reported when it was opened, or why it was not opened. */
unibin_status unibin_get_driver_report(const char **report);

/* Sets what UNIBIN_DEFAULT means on this thread. Giving UNIBIN_DEFAULT itself goes back to the process's choice. */
unibin_status unibin_set_default_device(int device);

/* Makes a device ready now, so that its first use does not pay for that. */
unibin_status unibin_init_device(int device);

/* The handles by which a vendor's own libraries know a GPU. The context is the device's primary context, which CUDA's
 * runtime library uses too. */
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

/* A call that maps ignores FROM, and one that unmaps ignores TO, so the same list can be passed to both. */
#define UNIBIN_MAP_TO 0x01u             /* copy to the device when the data becomes present */
#define UNIBIN_MAP_FROM 0x02u           /* copy back when it stops being present */
#define UNIBIN_MAP_ALWAYS 0x04u         /* copy even if the data was present before, or stays present */
#define UNIBIN_MAP_DELETE 0x08u         /* only when unmapping: drop every dynamic reference, as `finalize` does */
#define UNIBIN_MAP_PRESENT 0x10u        /* it is an error if the data is absent */
#define UNIBIN_MAP_IF_PRESENT 0x20u     /* only when updating or unmapping: it is no error if the data is absent */
#define UNIBIN_ARG_VALUE 0x40u          /* with no other flag: the bytes at the address are the argument */
#define UNIBIN_ARG_DEVICE_POINTER 0x80u /* with no other flag: the address is already a device address */

static inline unibin_arg unibin_make_arg(const void *address, size_t size, uint32_t flags) {
    unibin_arg arg = {address, size, flags};
    return arg;
}

/* The compiler objects if an array that is to be written is const. */
static inline void *unibin__writable(void *array) { return array; }
#define UNIBIN__OUTPUT(pointer, count, flags) \
    unibin_make_arg(unibin__writable(pointer), (size_t)(count) * sizeof *(pointer), flags)

/* Counts are in elements. An array that is already present is used where it is, and is not copied either way. An empty
 * array is never an error. Unless it lies in present data, a kernel on any device but the host gets NULL for it. */
#define UNIBIN_ARRAY(pointer, count, flags) unibin_make_arg(pointer, (size_t)(count) * sizeof *(pointer), flags)
#define UNIBIN_IN(pointer, count) UNIBIN_ARRAY(pointer, count, UNIBIN_MAP_TO)
#define UNIBIN_OUT(pointer, count) UNIBIN__OUTPUT(pointer, count, UNIBIN_MAP_FROM)
#define UNIBIN_INOUT(pointer, count) UNIBIN__OUTPUT(pointer, count, UNIBIN_MAP_TO | UNIBIN_MAP_FROM)
#define UNIBIN_ALLOC(pointer, count) UNIBIN_ARRAY(pointer, count, 0)
#define UNIBIN_PRESENT(pointer, count) UNIBIN_ARRAY(pointer, count, UNIBIN_MAP_PRESENT)
#define UNIBIN_DEVICE_POINTER(pointer) unibin_make_arg(pointer, 0, UNIBIN_ARG_DEVICE_POINTER)
/* The variable must have the size that the kernel declares. It is copied before the call returns. */
#define UNIBIN_VALUE(variable) unibin_make_arg(&(variable), sizeof(variable), UNIBIN_ARG_VALUE)

/* Expands to two arguments of a call: a list of unibin_arg, which may be empty, and its length. */
#define UNIBIN_ARGS(...) UNIBIN__AFTER_FIRST({NULL, 0, 0}, __VA_ARGS__)
#ifdef __cplusplus
#define UNIBIN__AFTER_FIRST(...) \
    std::initializer_list<unibin_arg>{__VA_ARGS__}.begin() + 1, sizeof(unibin__counted({__VA_ARGS__})) - 1
extern "C++" template <size_t N> char (&unibin__counted(const unibin_arg (&)[N]))[N];
#else
#define UNIBIN__AFTER_FIRST(...) \
    (const unibin_arg[]){__VA_ARGS__} + 1, sizeof((const unibin_arg[]){__VA_ARGS__}) / sizeof(unibin_arg) - 1
#endif

/* unibin_map adds a reference to each item, and unibin_unmap drops one. unibin_update copies each item in the one
 * direction that its flags name. An item may be part of a mapped array. Unmapping or updating absent data is an error.
 * On the host everything is present and nothing is copied. */
unibin_status unibin_map(int device, const unibin_arg *items, size_t count);
unibin_status unibin_unmap(int device, const unibin_arg *items, size_t count);
unibin_status unibin_update(int device, const unibin_arg *items, size_t count);

/* Translate between the host's and the device's address of present data. The result is NULL unless the whole range is
 * present. */
unibin_status unibin_get_device_pointer(int device, const void *host, size_t size, void **pointer);
unibin_status unibin_get_host_pointer(int device, const void *pointer, void **host);

/* Allocate, free and copy device memory that has no copy on the host. After unibin_free the memory must not be used,
 * even if the call returned an error. Either end of a copy may be any device, or UNIBIN_HOST. */
unibin_status unibin_allocate(int device, size_t size, void **pointer);
unibin_status unibin_free(int device, void *pointer);
unibin_status unibin_copy(int to_device, void *to, int from_device, const void *from, size_t size);

/* Allocate memory that the host can read and write too. Free it with unibin_free. A GPU copies pinned memory at full
 * speed, and the host need not wait for the copy. The driver moves managed memory to whichever side uses it, so it can
 * be passed to a kernel as a device pointer. */
unibin_status unibin_allocate_pinned(int device, size_t size, void **pointer);
unibin_status unibin_allocate_managed(int device, size_t size, void **pointer);

/* The loader keeps the memory of unmapped data in a pool, for later mappings. This returns that memory to the driver,
 * so that other libraries can allocate it. */
unibin_status unibin_trim_pool(int device);

/* unibin_associate makes memory that the program has allocated the device's copy of a host range. The range stays
 * present, whatever its reference counts do, until unibin_disassociate is called. */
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

/* Fails unless every variant of the kernel has `count` parameters with these sizes in bytes. It loads no image onto a
 * device. */
unibin_status unibin_check_parameters(const unibin_kernel *kernel, const size_t *sizes, size_t count);

/* Runs a kernel and waits for it. `trip_count` is the number of iterations of the kernel's loop, from which the loader
 * chooses the size of the launch. Pass 0 if it is not known. */
unibin_status unibin_launch(int device, const unibin_kernel *kernel, uint64_t trip_count, const unibin_arg *args,
                            size_t count);

#define UNIBIN_LAUNCH(name, trip_count, ...) \
    unibin_launch(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(name), trip_count, UNIBIN_ARGS(__VA_ARGS__))

/* An exact geometry, as a CUDA or HIP launch has. A y or z of 0 means 1. */
typedef struct unibin_grid {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    /* If this is NULL, the call waits for the kernel. Otherwise it is a CUstream or hipStream_t of the device, and the
     * call returns with the kernel still on that stream. Every array must then be present already, and stay present
     * until the stream has been waited for. */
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
 * The forms without `_near` start in the caller's own file. Each variant of a module has its own copy of a global. A
 * read uses the copy that belongs to the program's code path. A write goes to that copy, and to every other copy that
 * has the same size. */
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
