/* A simulated libamdhip64.so, compiled against HIP 5's headers. It has HIP 6's device properties unless SIM_HIP_5 is
 * defined. See sim.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

#define __HIP_PLATFORM_AMD__
#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop

#define SAME(ours, theirs) _Static_assert((int)SIM_##ours == (int)hipError##theirs, #ours)
SAME(INVALID_VALUE, InvalidValue);
SAME(OUT_OF_MEMORY, OutOfMemory);
SAME(NO_DEVICE, NoDevice);
SAME(NO_BINARY, NoBinaryForGpu);
SAME(NOT_FOUND, NotFound);
SAME(NOT_READY, NotReady);
SAME(PEER_ALREADY_ENABLED, PeerAccessAlreadyEnabled);
SAME(ALREADY_REGISTERED, HostMemoryAlreadyRegistered);

const char sim_vendor[] = "HIP";
const char *const sim_hiders[] = {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", NULL};
const bool sim_is_hip = true;

#ifdef SIM_HIP_5
enum { USUAL_VERSION = 50700000 };
#else
enum { USUAL_VERSION = 60400000 };
#endif

static int version(void) { return atoi(sim_setting("VERSION")) ?: USUAL_VERSION; }
static bool is_at_least(int major, int minor) { return version() / 100000 >= major * 100 + minor; }

/* ---- Images. The processor is read from e_flags, where the loader's tools read the metadata. ---- */

static const struct {
    unsigned number;
    const char *name, *runs_on;
} PROCESSORS[] = {
    {0x2f, "gfx906", "gfx906:"},
    {0x30, "gfx908", "gfx908:"},
    {0x3f, "gfx90a", "gfx90a:"},
    {0x4c, "gfx942", "gfx942:"},
    {0x41, "gfx1100", "gfx1100:"},
    {0x4e, "gfx1201", "gfx1201:"},
    {0x51, "gfx9-generic", "gfx900:gfx902:gfx904:gfx906:gfx909:gfx90c:"},
};

/* Appends the feature to the image's name if the image fixes it. Gives whether the device agrees. */
static bool feature_suits(unsigned setting, const char *feature, const char *device, char *target) {
    if (setting < 2) return true;
    char *added = target + strlen(target);
    sprintf(added, ":%s%c", feature, setting == 3 ? '+' : '-');
    /* A device whose name leaves a feature out has the usual setting. */
    return strstr(device, feature) ? strstr(device, added) != NULL : (setting == 3) == !strcmp(feature, "sramecc");
}

static int examine(const void *image, const char *device, size_t *length, char target[64]) {
    const Elf64_Ehdr *elf = image;
    if (strncmp(image, ELFMAG, SELFMAG) || elf->e_machine != EM_AMDGPU || elf->e_type != ET_DYN)
        return SIM_INVALID_IMAGE;
    *length = sim_elf_length(elf);
    char processor[64];
    snprintf(processor, sizeof processor, "%.*s:", (int)strcspn(device, ":"), device);
    for (size_t i = 0; i < sizeof PROCESSORS / sizeof *PROCESSORS; i++)
        if (PROCESSORS[i].number == (elf->e_flags & 0xff) && strstr(PROCESSORS[i].runs_on, processor)) {
            strcpy(target, PROCESSORS[i].name);
            bool suits = feature_suits(elf->e_flags >> 10 & 3, "sramecc", device, target) &&
                         feature_suits(elf->e_flags >> 8 & 3, "xnack", device, target);
            return suits ? SIM_OK : SIM_NO_BINARY;
        }
    return SIM_NO_BINARY;
}

/* A release that is too old for an image refuses it. Trying is no misuse, since distributions teach HIP more. */
int sim_examine(const void *image, const char *device, size_t *length, char target[64]) {
    int refusal = examine(image, device, length, target);
    if (refusal) return sim_misuse(refusal, "an image that does not suit the device");
    int format = ((const Elf64_Ehdr *)image)->e_ident[EI_ABIVERSION] + 2;
    bool is_known = strstr(target, "generic") ? is_at_least(6, 4)
                    : format > 5              ? is_at_least(6, 3)
                                              : format < 5 || is_at_least(5, 3);
    return is_known ? SIM_OK : SIM_INVALID_IMAGE;
}

int sim_admit(const void *image, const char *name, const struct gpu_kernel *kernel, struct gpu_launch *settings) {
    (void)name;
    if (memcmp(image, ELFMAG, SELFMAG)) return sim_misuse(SIM_INVALID_IMAGE, "the image has not been kept");
    if (kernel->uses_hostcall && !sim_has("PCIE_ATOMICS")) return hipErrorIllegalState;
    if (kernel->declares_lds_size && !is_at_least(6, 1))
        sim_give_up("HIP before 6.1 passes no arguments to a kernel that declares hidden_dynamic_lds_size");
    if (is_at_least(5, 6) && !is_at_least(6, 3) && settings->stack_bytes > 16 << 10) settings->stack_bytes = 16 << 10;
    /* Like some real versions, it lets the number of threads wrap. */
    settings->grid[0] = settings->grid[0] * settings->block[0] / settings->block[0];
    return SIM_OK;
}

/* ---- Devices ---- */

static _Thread_local int current;

static int describe(char *properties, size_t size, size_t architecture, int device) {
    memset(properties, 0x55, size);
    strcpy(properties, "Simulated AMD");
    strcpy(properties + architecture, sim_devices[device].name);
    return SIM_OK;
}

static int attribute(int *value, hipDeviceAttribute_t which) {
#define IS(name, answer) \
    case hipDeviceAttribute##name: return *value = (answer), SIM_OK
    switch (which) {
        IS(MultiprocessorCount, SIM_CORES);
        IS(WarpSize, 64);
        IS(MaxThreadsPerBlock, 1024);
        IS(MaxSharedMemoryPerBlock, 64 << 10);
        IS(PageableMemoryAccess, 0);
        IS(ManagedMemory, sim_has("CONCURRENT_MANAGED"));
        IS(ConcurrentManagedAccess, sim_has("CONCURRENT_MANAGED"));
        IS(MemoryPoolsSupported, is_at_least(6, 2));
    default: return SIM_INVALID_VALUE;
    }
}

/* The stack's limit is number 0, which HIP 5.2's header does not name. */
static int knows_limit(enum hipLimit_t which) {
    return which == 0 && is_at_least(5, 3) ? SIM_OK : hipErrorUnsupportedLimit;
}

const char *hipGetErrorName(hipError_t code) {
    sim_note_call(__func__);
    return sim_error_name(code) ?: "an unknown error";
}
const char *hipGetErrorString(hipError_t code) __attribute__((alias("hipGetErrorName")));
hipError_t hipGetLastError(void) {
    sim_note_call(__func__);
    int last = sim_last_error;
    sim_last_error = SIM_OK;
    return last;
}
hipError_t hipInit(unsigned flags) { return SIM_CALL(sim_init(flags)); }
hipError_t hipRuntimeGetVersion(int *number) { return SIM_CALL((*number = version(), 0)); }
hipError_t hipGetDeviceCount(int *count) { return SIM_CALL(sim_init(0) ?: (*count = sim_device_count, 0)); }
#ifdef SIM_HIP_5
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    size_t architecture = offsetof(hipDeviceProp_t, gcnArchName);
    return SIM_CALL(sim_check(device) ?: describe((char *)properties, sizeof *properties, architecture, device));
}
#else
/* No package has HIP 6's headers, so its struct is written by offset. The old function is there, and not to be used. */
SIM_EXPORTED hipError_t hipGetDevicePropertiesR0600(char *properties, int device) {
    return SIM_CALL(sim_check(device) ?: describe(properties, 1472, 1160, device));
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) { (void)properties, (void)device, abort(); }
#endif
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t which, int device) {
    return SIM_CALL(sim_check(device) ?: attribute(value, which));
}
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
    return SIM_CALL(sim_check(device) ?: (*bytes = sim_memory_size(), 0));
}
SIM_EXPORTED hipError_t hipDeviceSetLimit(enum hipLimit_t which, size_t size) {
    return SIM_CALL(knows_limit(which)
                        ?: (sim_log("limit %d=%zu", which, size), sim_devices[current].stack_bytes = size, 0));
}
hipError_t hipDeviceGetLimit(size_t *size, enum hipLimit_t which) {
    return SIM_CALL(knows_limit(which) ?: (*size = sim_devices[current].stack_bytes, 0));
}
hipError_t hipGetDevice(int *device) { return SIM_CALL((*device = current, 0)); }
hipError_t hipSetDevice(int device) { return SIM_CALL(sim_check(device) ?: (current = device, 0)); }
hipError_t hipDeviceSynchronize(void) { return SIM_CALL(sim_wait_for_device(current)); }
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer) {
    return SIM_CALL(sim_check(device) ?: sim_check(peer) ?: (*can = device != peer && sim_has("PEERS"), 0));
}
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_enable_peer(current, peer));
}

/* ---- Memory ---- */

static int has_pools(void) { return is_at_least(6, 2) ? SIM_OK : SIM_NOT_SUPPORTED; }

static int copy(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    enum sim_end to_end = kind == hipMemcpyDefault ? SIM_EITHER_END : kind & 1 ? SIM_DEVICE_END : SIM_HOST_END;
    enum sim_end from_end = kind == hipMemcpyDefault ? SIM_EITHER_END : kind & 2 ? SIM_DEVICE_END : SIM_HOST_END;
    return sim_copy(current, stream, (uint64_t)to, to_end, (uint64_t)from, from_end, size);
}

hipError_t hipMemGetInfo(size_t *available, size_t *total) {
    return SIM_CALL(sim_check(current)
                        ?: (*total = sim_memory_size(), *available = *total - sim_devices[current].used, 0));
}
hipError_t hipMalloc(void **address, size_t size) {
    return SIM_CALL(sim_allocate(current, SIM_DEVICE_MEMORY, size, (uint64_t *)address));
}
hipError_t hipMallocManaged(void **address, size_t size, unsigned flags) {
    return SIM_CALL(flags ? sim_allocate(current, SIM_MANAGED, size, (uint64_t *)address) : SIM_INVALID_VALUE);
}
hipError_t hipFree(void *address) { return SIM_CALL(sim_free(SIM_DEVICE_MEMORY, (uint64_t)address)); }
hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
    (void)flags;
    return SIM_CALL(sim_allocate(current, SIM_PINNED, size, (uint64_t *)address));
}
hipError_t hipHostFree(void *address) { return SIM_CALL(sim_free(SIM_PINNED, (uint64_t)address)); }
hipError_t hipHostRegister(void *start, size_t size, unsigned flags) {
    return SIM_CALL(flags > 15 ? SIM_INVALID_VALUE : sim_register(start, size));
}
hipError_t hipHostGetDevicePointer(void **address, void *host, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_find_pinned((uint64_t *)address, host));
}
hipError_t hipHostUnregister(void *start) { return SIM_CALL(sim_free(SIM_REGISTERED, (uint64_t)start)); }
hipError_t hipMallocAsync(void **address, size_t size, hipStream_t stream) {
    return SIM_CALL(has_pools() ?: sim_allocate_async(current, stream, size, (uint64_t *)address));
}
hipError_t hipFreeAsync(void *address, hipStream_t stream) {
    return SIM_CALL(has_pools() ?: sim_free_async(current, stream, (uint64_t)address));
}
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t stream) {
    return SIM_CALL(copy(to, from, size, hipMemcpyHostToDevice, stream));
}
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
    return SIM_CALL(copy(to, from, size, hipMemcpyDeviceToHost, stream));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
    return SIM_CALL(copy(to, from, size, hipMemcpyDeviceToDevice, stream));
}
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    return SIM_CALL(copy(to, from, size, kind, stream));
}
hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    return SIM_CALL(copy(to, from, size, kind, NULL) ?: sim_wait_for_stream(current, NULL));
}
hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                              hipStream_t stream) {
    return SIM_CALL(sim_check(to_device) ?: sim_check(from_device) ?: copy(to, from, size, hipMemcpyDeviceToDevice, stream));
}
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t size, hipStream_t stream) {
    return SIM_CALL(sim_fill(current, stream, (uint64_t)to, value, size));
}

/* ---- Streams and events ---- */

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    return SIM_CALL(sim_create_stream(current, flags, (void **)stream));
}
hipError_t hipStreamCreate(hipStream_t *stream) { return SIM_CALL(sim_create_stream(current, 0, (void **)stream)); }
/* As on a real device, a wait that reports an error has waited all the same. */
hipError_t hipStreamSynchronize(hipStream_t stream) {
    int refusal = sim_enter(__func__), waited = sim_is_in_callback() ? SIM_OK : sim_wait_for_stream(current, stream);
    return sim_leave(refusal ?: waited);
}
hipError_t hipStreamQuery(hipStream_t stream) { return SIM_CALL(sim_query_stream(current, stream)); }
hipError_t hipStreamDestroy(hipStream_t stream) { return SIM_CALL(sim_destroy_stream(stream)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_follow(current, stream, event));
}
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t function, void *data, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE
                          : sim_call_back(current, stream, NULL, (void (*)(void *, int, void *))function, data));
}
#ifndef SIM_HIP_5
SIM_EXPORTED hipError_t hipLaunchHostFunc(hipStream_t stream, void (*function)(void *), void *data) {
    return SIM_CALL(is_at_least(5, 3) ? sim_call_back(current, stream, function, NULL, data) : SIM_NOT_SUPPORTED);
}
#endif
hipError_t hipEventCreate(hipEvent_t *event) { return SIM_CALL(sim_create_event(current, (void **)event)); }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    (void)flags;
    return SIM_CALL(sim_create_event(current, (void **)event));
}
hipError_t hipEventDestroy(hipEvent_t event) { return SIM_CALL(sim_destroy_event(event)); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return SIM_CALL(sim_record(current, event, stream)); }
hipError_t hipEventSynchronize(hipEvent_t event) { return SIM_CALL(sim_wait_for_event(event, false)); }
hipError_t hipEventQuery(hipEvent_t event) { return SIM_CALL(sim_wait_for_event(event, true)); }
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
    return SIM_CALL(sim_elapsed(milliseconds, start, end));
}

/* ---- Modules and kernels ---- */

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    return SIM_CALL(sim_load(current, image, (void **)module));
}
hipError_t hipModuleUnload(hipModule_t module) { return SIM_CALL(sim_unload(module)); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    return SIM_CALL(sim_function(module, name, 64 << 10, (void **)function));
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *size, hipModule_t module, const char *name) {
    return SIM_CALL(sim_global(module, name, (uint64_t *)address, size));
}
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute which, hipFunction_t function) {
    return SIM_CALL((*value = sim_max_threads(function), which != HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **arguments,
                                 void **extra) {
    struct gpu_launch shape = {.grid = {gx, gy, gz}, .block = {bx, by, bz}, .shared_bytes = shared};
    return SIM_CALL(sim_launch(current, function, shape, stream, arguments, extra));
}
