/* A simulated libcuda.so.1. See sim.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#define SAME(ours, theirs) _Static_assert((int)SIM_##ours == (int)CUDA_ERROR_##theirs, #ours)
SAME(INVALID_VALUE, INVALID_VALUE);
SAME(OUT_OF_MEMORY, OUT_OF_MEMORY);
SAME(NO_DEVICE, NO_DEVICE);
SAME(INVALID_CONTEXT, INVALID_CONTEXT);
SAME(NO_BINARY, NO_BINARY_FOR_GPU);
SAME(NOT_FOUND, NOT_FOUND);
SAME(NOT_READY, NOT_READY);
SAME(DEINITIALIZED, DEINITIALIZED);
SAME(PEER_ALREADY_ENABLED, PEER_ACCESS_ALREADY_ENABLED);
SAME(ALREADY_REGISTERED, HOST_MEMORY_ALREADY_REGISTERED);

const char sim_vendor[] = "CUDA";
const char *const sim_hiders[] = {"CUDA_VISIBLE_DEVICES", NULL};
const bool sim_is_hip = false;

static int driver_version(void) { return atoi(sim_setting("VERSION")) ?: 13000; }
static int capability(const char *name) { return atoi(name + strlen("sm_")); }
static bool is_elf(const void *image) { return !strncmp(image, ELFMAG, SELFMAG); }

/* ---- Images ---- */

static int examine_ptx(const char *text, int device, char target[64]) {
    const char *version = strstr(text, ".version"), *line = strstr(text, ".target");
    int major, minor, sm;
    char suffix;
    if (!version || !line || text[0] & 0x80 || sscanf(version, ".version %d.%d", &major, &minor) != 2 ||
        sscanf(line, ".target sm_%d%c", &sm, &suffix) != 2)
        return CUDA_ERROR_INVALID_PTX;
    sprintf(target, "compute_%d", sm);
    int needs = (major + 4) * 1000 + (major == 8 && minor > 5 ? minor + 1 : minor) * 10;
    if (needs > driver_version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return sm > device || (suffix == 'a' && sm != device) ? SIM_NO_BINARY : SIM_OK;
}

static int examine(const void *image, const char *name, size_t *length, char target[64]) {
    const Elf64_Ehdr *elf = image;
    int device = capability(name);
    *length = is_elf(image) ? sim_elf_length(elf) : strlen(image);
    if (!is_elf(image)) return examine_ptx(image, device, target);
    if (elf->e_machine != EM_CUDA || elf->e_type != ET_EXEC) return SIM_INVALID_IMAGE;
    bool old = elf->e_ident[EI_ABIVERSION] == 7, specific = elf->e_flags & (old ? 0x800 : 0x8);
    int sm = elf->e_flags >> (old ? 0 : 8) & 0xff;
    sprintf(target, "sm_%d%s", sm, specific ? "a" : "");
    if ((old ? (int)elf->e_version / 10 : 12) > driver_version() / 1000) return SIM_INVALID_IMAGE;
    return sm / 10 != device / 10 || sm > device || (specific && sm != device) ? SIM_NO_BINARY : SIM_OK;
}

int sim_examine(const void *image, const char *name, size_t *length, char target[64]) {
    int refusal = examine(image, name, length, target);
    return refusal ? sim_misuse(refusal, "an image that does not suit the device") : SIM_OK;
}

/* Holds the sizes of the parameters in a cubin against those in its twin. */
int sim_admit(const void *image, const char *name, const struct gpu_kernel *kernel, struct gpu_launch *settings) {
    if (settings->grid[1] > 65535 || settings->grid[2] > 65535 || settings->block[2] > 64) return SIM_INVALID_VALUE;
    if (!is_elf(image)) return SIM_OK;
    const Elf64_Shdr *section = sim_elf_section(image, strcat(strcpy(alloca(strlen(name) + 16), ".nv.info."), name));
    if (!section) return sim_misuse(SIM_NOT_FOUND, "a kernel that the cubin lacks");
    unsigned agreeing = 0;
    const uint8_t *record = (const uint8_t *)image + section->sh_offset, *end = record + section->sh_size;
    for (; record < end; record += 4 + (record[0] == 4 ? record[2] | record[3] << 8 : 0))
        if (record[1] == 0x17 && record[8] < kernel->count)
            agreeing += kernel->parameters[record[8]][1] == (unsigned)(record[14] | record[15] << 8) >> 2;
    return agreeing == kernel->count ? SIM_OK
                                     : sim_misuse(SIM_INVALID_VALUE, "the cubin's parameters are not its twin's");
}

/* ---- Devices ---- */

static int attribute(int *value, CUdevice_attribute which, int device) {
#define IS(name, answer) \
    case CU_DEVICE_ATTRIBUTE_##name: return *value = (answer), SIM_OK
    switch (which) {
        IS(COMPUTE_CAPABILITY_MAJOR, capability(sim_devices[device].name) / 10);
        IS(COMPUTE_CAPABILITY_MINOR, capability(sim_devices[device].name) % 10);
        IS(MULTIPROCESSOR_COUNT, SIM_CORES);
        IS(WARP_SIZE, 32);
        IS(MAX_THREADS_PER_BLOCK, 1024);
        IS(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
        IS(MAX_BLOCK_DIM_X, 1024);
        IS(MAX_GRID_DIM_X, INT32_MAX);
        IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10);
        IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 96 << 10);
        IS(ASYNC_ENGINE_COUNT, 2);
        IS(UNIFIED_ADDRESSING, 1);
        IS(PAGEABLE_MEMORY_ACCESS, 0);
        IS(MANAGED_MEMORY, 1);
        IS(CONCURRENT_MANAGED_ACCESS, sim_has("CONCURRENT_MANAGED"));
        IS(MEMORY_POOLS_SUPPORTED, driver_version() >= 11020);
    default: return which > 0 && which < CU_DEVICE_ATTRIBUTE_MAX ? (*value = 0, SIM_OK) : SIM_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    sim_note_call(__func__);
    return (*name = sim_error_name(code)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult code, const char **text) __attribute__((alias("cuGetErrorName")));
CUresult cuInit(unsigned flags) { return SIM_CALL(sim_init(flags)); }
CUresult cuDriverGetVersion(int *version) { return SIM_CALL((*version = driver_version(), 0)); }
CUresult cuDeviceGetCount(int *count) { return SIM_CALL(sim_check(0) ?: (*count = sim_device_count, 0)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return SIM_CALL(sim_check(ordinal) ?: (*device = ordinal, 0)); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: (*bytes = sim_memory_size(), 0));
}
CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: (snprintf(name, (size_t)room, "Simulated NVIDIA"), 0));
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: attribute(value, which, device));
}
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    return SIM_CALL(sim_check(device) ?: sim_check(peer) ?: (*can = device != peer && sim_has("PEERS"), 0));
}

/* ---- Contexts. There are only primary ones, and a handle is the address of a device's count of references. ---- */

static int references[SIM_MOST_DEVICES];
static unsigned context_flags[SIM_MOST_DEVICES];
static _Thread_local int stack[16], depth;

/* Gives -1 unless it is a context that is alive. */
static int device_of(CUcontext context) {
    ptrdiff_t device = (int *)context - references;
    return device >= 0 && device < sim_device_count && references[device] ? (int)device : -1;
}

static int current(void) { return depth && references[stack[depth - 1]] ? stack[depth - 1] : -1; }

static int push(CUcontext context) {
    if (device_of(context) < 0 || depth == 16) return sim_misuse(SIM_INVALID_CONTEXT, "a context that is not alive");
    stack[depth++] = device_of(context);
    return SIM_OK;
}

static int retain(CUcontext *context, CUdevice device) {
    sim_log("context device=%d", device);
    references[device]++, *context = (CUcontext)&references[device];
    return SIM_OK;
}

static size_t *limit(CUlimit which) {
    static size_t ignored = 1 << 20;
    struct sim_device *device = &sim_devices[current()];
    return which == CU_LIMIT_STACK_SIZE         ? &device->stack_bytes
           : which == CU_LIMIT_MALLOC_HEAP_SIZE ? &device->heap_bytes
                                                : &ignored;
}

static int set_limit(CUlimit which, size_t size) {
    struct sim_device *device = &sim_devices[current()];
    if (which == CU_LIMIT_MALLOC_HEAP_SIZE && device->has_used_heap) return SIM_INVALID_VALUE;
    if (which == CU_LIMIT_MALLOC_HEAP_SIZE && device->has_heap && size != device->heap_bytes)
        return sim_misuse(SIM_OK, "the heap's size is set after a module that uses it was loaded");
    sim_stall(current(), NULL, true, sim_random() % 2);
    sim_log("limit %d=%zu", which, size);
    *limit(which) = size;
    return SIM_OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: retain(context, device));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return SIM_CALL(sim_check(device) ?: references[device] ? (references[device]--, 0) : SIM_INVALID_CONTEXT);
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
    return SIM_CALL(sim_check(device) ?: (*flags = context_flags[device], *is_active = references[device] > 0, 0));
}
CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
    return SIM_CALL(sim_check(device) ?: (context_flags[device] = flags, 0));
}
CUresult cuCtxPushCurrent(CUcontext context) { return SIM_CALL(push(context)); }
CUresult cuCtxSetCurrent(CUcontext context) { return SIM_CALL((depth -= depth > 0, context ? push(context) : 0)); }
CUresult cuCtxPopCurrent(CUcontext *context) {
    return SIM_CALL(sim_check(current()) ?: (depth--, context && (*context = (CUcontext)&references[stack[depth]]), 0));
}
CUresult cuCtxGetCurrent(CUcontext *context) {
    return SIM_CALL((*context = depth ? (CUcontext)&references[stack[depth - 1]] : NULL, 0));
}
CUresult cuCtxGetDevice(CUdevice *device) {
    return SIM_CALL(current() < 0 ? SIM_INVALID_CONTEXT : (*device = current(), 0));
}
CUresult cuCtxSynchronize(void) { return SIM_CALL(sim_wait_for_device(current())); }
CUresult cuCtxSetLimit(CUlimit which, size_t size) { return SIM_CALL(sim_usable(current()) ?: set_limit(which, size)); }
CUresult cuCtxGetLimit(size_t *size, CUlimit which) {
    return SIM_CALL(sim_usable(current()) ?: (*size = *limit(which), 0));
}
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_enable_peer(current(), device_of(peer)));
}

/* ---- Memory. A pool's handle is the address of its device. ---- */

static int has_pools(void) { return driver_version() >= 11020 ? SIM_OK : SIM_NOT_SUPPORTED; }

/* The blocking copies use the default stream. */
static int and_wait(int submitted) { return submitted ?: sim_wait_for_stream(current(), NULL); }

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    return SIM_CALL(sim_usable(current())
                        ?: (*total = sim_memory_size(), *available = *total - sim_devices[current()].used, 0));
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    return SIM_CALL(sim_allocate(current(), SIM_DEVICE_MEMORY, size, (uint64_t *)address));
}
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    return SIM_CALL(flags ? sim_allocate(current(), SIM_MANAGED, size, (uint64_t *)address) : SIM_INVALID_VALUE);
}
CUresult cuMemFree(CUdeviceptr address) {
    return SIM_CALL(sim_check(current()) ?: sim_free(SIM_DEVICE_MEMORY, address));
}
CUresult cuMemAllocHost(void **address, size_t size) {
    return SIM_CALL(sim_allocate(current(), SIM_PINNED, size, (uint64_t *)address));
}
CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    return SIM_CALL(flags > 7 ? SIM_INVALID_VALUE : sim_allocate(current(), SIM_PINNED, size, (uint64_t *)address));
}
CUresult cuMemFreeHost(void *address) {
    return SIM_CALL(sim_check(current()) ?: sim_free(SIM_PINNED, (uint64_t)address));
}
CUresult cuMemHostRegister(void *start, size_t size, unsigned flags) {
    return SIM_CALL(flags > 15 ? SIM_INVALID_VALUE : sim_usable(current()) ?: sim_register(start, size));
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_usable(current()) ?: sim_find_pinned((uint64_t *)address, host));
}
CUresult cuMemHostUnregister(void *start) {
    return SIM_CALL(sim_check(current()) ?: sim_free(SIM_REGISTERED, (uint64_t)start));
}
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    return SIM_CALL(has_pools() ?: sim_allocate_async(current(), stream, size, (uint64_t *)address));
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    return SIM_CALL(has_pools() ?: sim_free_async(current(), stream, address));
}
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    return SIM_CALL(has_pools() ?: sim_check(device) ?: (*pool = (CUmemoryPool)&sim_devices[device], 0));
}
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute which, void *value) {
    bool is_known = which == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    return SIM_CALL(is_known ? (((struct sim_device *)pool)->pool_threshold = *(uint64_t *)value, 0)
                             : SIM_NOT_SUPPORTED);
}
CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
    int result = sim_enter(__func__);
    for (size_t i = 0; i < count && !result && !(result = sim_check(access[i].location.id)); i++)
        sim_devices[access[i].location.id].reaches_pool[(struct sim_device *)pool - sim_devices] = access[i].flags;
    return sim_leave(result);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), stream, to, SIM_DEVICE_END, (uint64_t)from, SIM_HOST_END, size));
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), stream, (uint64_t)to, SIM_HOST_END, from, SIM_DEVICE_END, size));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), stream, to, SIM_DEVICE_END, from, SIM_DEVICE_END, size));
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), stream, to, SIM_EITHER_END, from, SIM_EITHER_END, size));
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size,
                           CUstream stream) {
    return SIM_CALL(sim_check(device_of(to_context)) ?: sim_check(device_of(from_context))
                        ?: sim_copy(current(), stream, to, SIM_DEVICE_END, from, SIM_DEVICE_END, size));
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    return SIM_CALL(and_wait(sim_copy(current(), NULL, to, SIM_DEVICE_END, (uint64_t)from, SIM_HOST_END, size)));
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    return SIM_CALL(and_wait(sim_copy(current(), NULL, (uint64_t)to, SIM_HOST_END, from, SIM_DEVICE_END, size)));
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    return SIM_CALL(sim_fill(current(), stream, to, value, size));
}

/* The devices say that they have no virtual memory management, but clients look these up all the same. */
#define UNSUPPORTED(name)                                     \
    SIM_EXPORTED int unsupported_##name(void) __asm__(#name); \
    int unsupported_##name(void) { return sim_leave(sim_enter(#name) ?: SIM_NOT_SUPPORTED); }
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemCreate)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemMap)
UNSUPPORTED(cuMemUnmap)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemGetAllocationGranularity)

/* ---- Streams and events ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return SIM_CALL(sim_create_stream(current(), flags, (void **)stream));
}
/* As on a real device, a wait that reports an error has waited all the same. */
CUresult cuStreamSynchronize(CUstream stream) {
    int refusal = sim_enter(__func__);
    bool may_wait = refusal != SIM_DEINITIALIZED && !sim_is_in_callback();
    int waited = may_wait ? sim_wait_for_stream(current(), stream) : SIM_OK;
    return sim_leave(refusal ?: waited);
}
CUresult cuStreamQuery(CUstream stream) { return SIM_CALL(sim_query_stream(current(), stream)); }
CUresult cuStreamDestroy(CUstream stream) { return SIM_CALL(sim_destroy_stream(stream)); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE : sim_follow(current(), stream, event));
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    return SIM_CALL(sim_call_back(current(), stream, function, NULL, data));
}
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback function, void *data, unsigned flags) {
    return SIM_CALL(flags ? SIM_INVALID_VALUE
                          : sim_call_back(current(), stream, NULL, (void (*)(void *, int, void *))function, data));
}
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    return SIM_CALL(flags > 7 ? SIM_INVALID_VALUE : sim_create_event(current(), (void **)event));
}
CUresult cuEventDestroy(CUevent event) { return SIM_CALL(sim_destroy_event(event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return SIM_CALL(sim_record(current(), event, stream)); }
CUresult cuEventSynchronize(CUevent event) { return SIM_CALL(sim_wait_for_event(event, false)); }
CUresult cuEventQuery(CUevent event) { return SIM_CALL(sim_wait_for_event(event, true)); }
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return SIM_CALL(sim_elapsed(milliseconds, start, end));
}

/* ---- Modules and kernels ---- */

static int function_attribute(int *value, CUfunction_attribute which, CUfunction function) {
    if (!sim_shared_limit(function)) return SIM_INVALID_HANDLE;
    switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = sim_max_threads(function), SIM_OK;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return *value = *sim_shared_limit(function), SIM_OK;
    default: return SIM_NOT_SUPPORTED;
    }
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return SIM_CALL(sim_load(current(), image, (void **)module));
}
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    if (count && (!options || !values)) return SIM_CALL(SIM_INVALID_VALUE);
    CUresult result = SIM_CALL(sim_load(current(), image, (void **)module));
    char *log = NULL;
    size_t room = 0;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) room = (size_t)values[i];
    }
    if (log && result == CUDA_ERROR_INVALID_PTX) snprintf(log, room, "ptxas fatal : simulated\nptxas has given up\n");
    return result;
}
CUresult cuModuleUnload(CUmodule module) { return SIM_CALL(sim_check(current()) ?: sim_unload(module)); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return SIM_CALL(sim_function(module, name, 48 << 10, (void **)function));
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    return SIM_CALL(sim_global(module, name, (uint64_t *)address, size));
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    return SIM_CALL(function_attribute(value, which, function));
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
    bool allowed = which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 96 << 10;
    return SIM_CALL(allowed && sim_shared_limit(function) ? (*sim_shared_limit(function) = value, SIM_OK)
                                                          : SIM_INVALID_VALUE);
}
#ifndef SIM_LACKS_A_FUNCTION
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
    struct gpu_launch shape = {.grid = {gx, gy, gz}, .block = {bx, by, bz}, .shared_bytes = shared};
    return SIM_CALL(sim_launch(current(), function, shape, stream, arguments, extra));
}
#endif

/* The header adds _v2 to these names. A client that looks them up by their old names finds them too. */
#define OLD_NAME(name) SIM_EXPORTED __typeof__(name) old_##name __asm__(#name) __attribute__((alias(#name "_v2")))
OLD_NAME(cuMemAllocHost);
OLD_NAME(cuMemGetInfo);
OLD_NAME(cuDeviceTotalMem);
OLD_NAME(cuEventDestroy);
