/* A simulated libcuda.so.1. See sim.h. */
#define _GNU_SOURCE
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

const char sim_vendor[] = "CUDA";
const char *const sim_hiders[] = {"CUDA_VISIBLE_DEVICES", NULL};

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

int sim_examine(const void *image, const char *name, size_t *length, char target[64]) {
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

static bool find_in_ptx(const char *text, const char *name, struct sim_layout *layout) {
    char heading[512];
    snprintf(heading, sizeof heading, ".entry %s(", name);
    if (!(text = strstr(text, heading))) return false;
    const char *limit = strstr(text, ".maxntid");
    if (limit && limit < strchr(text, '{')) layout->max_threads = (unsigned)atoi(limit + strlen(".maxntid"));
    for (const char *end = strchr(text, ')'); (text = strstr(text + 1, ".param ")) && text < end;) {
        unsigned bits, count = 1;
        if (sscanf(text, ".param .align %*u .b%u %*[^[][%u]", &bits, &count) != 2 &&
            sscanf(text, ".param .%*c%u", &bits) != 1)
            abort();
        layout->sizes[layout->count++] = bits / 8 * count;
    }
    return true;
}

bool sim_find_kernel(const void *image, const char *name, struct sim_layout *layout) {
    if (!is_elf(image)) return find_in_ptx(image, name, layout);
    char section_name[512];
    snprintf(section_name, sizeof section_name, ".nv.info.%s", name);
    const Elf64_Shdr *section = sim_elf_section(image, section_name);
    if (!section) return false;
    const uint8_t *record = (const uint8_t *)image + section->sh_offset, *end = record + section->sh_size;
    for (; record < end; record += 4 + (record[0] == 4 ? record[2] | record[3] << 8 : 0))
        if (record[1] == 0x17)
            layout->sizes[record[8]] = (unsigned)(record[14] | record[15] << 8) >> 2, layout->count++;
    return true;
}

bool sim_has_global(const void *image, const char *name) {
    return is_elf(image) ? sim_elf_symbol(image, ".symtab", name) != NULL : strstr(image, name) != NULL;
}

/* ---- Contexts: a handle is the address of a device's flag ---- */

static bool retained[SIM_MOST_DEVICES];
static _Thread_local int stack[16], depth;

static int current(void) { return depth ? stack[depth - 1] : -1; }

static int push(CUcontext context) {
    ptrdiff_t device = (bool *)context - retained;
    if (device < 0 || device >= sim_device_count || !retained[device] || depth == 16) return SIM_INVALID_CONTEXT;
    stack[depth++] = (int)device;
    return SIM_OK;
}

static int attribute(int *value, CUdevice_attribute which, int device) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = capability(sim_devices[device]) / 10, SIM_OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = capability(sim_devices[device]) % 10, SIM_OK;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = SIM_CORES, SIM_OK;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: return *value = 0, SIM_OK;
    default: return SIM_INVALID_VALUE;
    }
}

static int function_attribute(int *value, CUfunction_attribute which, CUfunction function) {
    switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = sim_max_threads(function), SIM_OK;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return *value = *sim_shared_limit(function), SIM_OK;
    default: return SIM_INVALID_VALUE;
    }
}

/* ---- The interface ---- */

CUresult cuGetErrorName(CUresult code, const char **name) {
    return (*name = sim_error_name(code)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuInit(unsigned flags) { return SIM_CALL(sim_init(flags)); }
CUresult cuDriverGetVersion(int *version) { return SIM_CALL((*version = driver_version(), 0)); }
CUresult cuDeviceGetCount(int *count) { return SIM_CALL(sim_check(0) ?: (*count = sim_device_count, 0)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return SIM_CALL(sim_check(ordinal) ?: (*device = ordinal, 0)); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: (*bytes = SIM_MEMORY, 0));
}
CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: (snprintf(name, (size_t)room, "Simulated NVIDIA"), 0));
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    return SIM_CALL(sim_check(device) ?: attribute(value, which, device));
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return SIM_CALL(sim_check(device)
                        ?: (sim_log("context device=%d", device), retained[device] = true,
                            *context = (CUcontext)&retained[device], 0));
}
CUresult cuCtxSetLimit(CUlimit which, size_t size) { return SIM_CALL((sim_log("limit %d=%zu", which, size), 0)); }
CUresult cuCtxPushCurrent(CUcontext context) { return SIM_CALL(push(context)); }
CUresult cuCtxPopCurrent(CUcontext *context) {
    return SIM_CALL(sim_check(current()) ?: (*context = (CUcontext)&retained[stack[--depth]], 0));
}
CUresult cuCtxGetCurrent(CUcontext *context) {
    return SIM_CALL((*context = depth ? (CUcontext)&retained[current()] : NULL, 0));
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    return SIM_CALL(sim_allocate(current(), size, (uint64_t *)address));
}
CUresult cuMemFree(CUdeviceptr address) { return SIM_CALL(sim_free(current(), address)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), to, true, (uint64_t)from, false, size, stream));
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), (uint64_t)to, false, from, true, size, stream));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return SIM_CALL(sim_copy(current(), to, true, from, true, size, stream));
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return SIM_CALL(flags > 1 ? SIM_INVALID_VALUE : sim_create_stream(current(), (void **)stream));
}
/* As on a real device, a wait that reports an error has waited all the same. */
CUresult cuStreamSynchronize(CUstream stream) {
    int injected = sim_enter(__func__), waited = sim_wait(current(), stream, false);
    return sim_leave(injected ?: waited);
}
CUresult cuStreamDestroy(CUstream stream) { return SIM_CALL(sim_wait(current(), stream, true)); }
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return SIM_CALL(sim_load(current(), image, (void **)module));
}
CUresult cuModuleUnload(CUmodule module) { return SIM_CALL(sim_unload(current(), module)); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return SIM_CALL(sim_function(current(), module, name, (void **)function));
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    return SIM_CALL(sim_global(current(), module, name, (uint64_t *)address, size));
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    return SIM_CALL(function_attribute(value, which, function));
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
    bool allowed = which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 96 << 10;
    return SIM_CALL(allowed ? (*sim_shared_limit(function) = value, SIM_OK) : SIM_INVALID_VALUE);
}
#ifndef SIM_LACKS_A_FUNCTION
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
    return SIM_CALL(
        extra || gy > 65535 || gz > 65535 || bz > 64
            ? SIM_INVALID_VALUE
            : sim_launch(current(), function, (unsigned[]){gx, gy, gz, bx, by, bz}, shared, stream, arguments));
}
#endif
