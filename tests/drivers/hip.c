/* A simulated libamdhip64.so, compiled against HIP 5's headers. See sim.h. */
#define _GNU_SOURCE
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

const char sim_vendor[] = "HIP";
const char *const sim_hiders[] = {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", NULL};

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
    return strstr(device, added) != NULL;
}

int sim_examine(const void *image, const char *device, size_t *length, char target[64]) {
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

/* Just enough MessagePack. Gives a number, or the length of a string, a list or a map, and skips a string's bytes. */
struct token {
    enum { NUMBER, STRING, LIST, MAP } kind;
    unsigned value;
    const char *text;
};

static struct token next(const uint8_t **at) {
    unsigned first = *(*at)++, width = 0;
    struct token token = {NUMBER, first, NULL};
    if (first >= 0x80 && first < 0x90) token = (struct token){MAP, first & 15, NULL};
    else if (first >= 0x90 && first < 0xa0) token = (struct token){LIST, first & 15, NULL};
    else if (first >= 0xa0 && first < 0xc0) token = (struct token){STRING, first & 31, NULL};
    else if (first >= 0xcc && first <= 0xce) width = 1u << (first - 0xcc);
    else if (first == 0xd9 || first == 0xda) token.kind = STRING, width = first - 0xd8;
    else if (first == 0xdc || first == 0xde) token.kind = first == 0xdc ? LIST : MAP, width = 2;
    else if (first >= 0x80 && first != 0xc2 && first != 0xc3) abort();
    if (width) token.value = 0;
    while (width--) token.value = token.value << 8 | *(*at)++;
    if (token.kind == STRING) token.text = (const char *)*at, *at += token.value;
    return token;
}

static void skip(const uint8_t **at) {
    struct token token = next(at);
    for (unsigned inner = token.kind == MAP ? 2 * token.value : token.kind == LIST ? token.value : 0; inner--;)
        skip(at);
}

static bool is(struct token token, const char *text) {
    return token.value == strlen(text) && !memcmp(token.text, text, token.value);
}

/* Where the value of `key` starts in the map at `at`. */
static const uint8_t *field(const uint8_t *at, const char *key) {
    for (unsigned pairs = next(&at).value; pairs--; skip(&at))
        if (is(next(&at), key)) return at;
    return NULL;
}

static struct token value(const uint8_t *map, const char *key) { return next(&(const uint8_t *){field(map, key)}); }

bool sim_find_kernel(const void *image, const char *name, struct sim_layout *layout) {
    const uint8_t *note = (const uint8_t *)image + sim_elf_section(image, ".note")->sh_offset;
    const uint8_t *kernel = field(note + sizeof(Elf64_Nhdr) + sizeof "AMDGPU\0", "amdhsa.kernels");
    for (unsigned kernels = next(&kernel).value; kernels--; skip(&kernel)) {
        if (!is(value(kernel, ".name"), name)) continue;
        const uint8_t *argument = field(kernel, ".args");
        for (unsigned arguments = argument ? next(&argument).value : 0; arguments--; skip(&argument))
            if (strncmp(value(argument, ".value_kind").text, "hidden_", 7)) {
                layout->offsets[layout->count] = value(argument, ".offset").value;
                layout->sizes[layout->count++] = value(argument, ".size").value;
            }
        layout->max_threads = value(kernel, ".max_flat_workgroup_size").value;
        return true;
    }
    return false;
}

bool sim_has_global(const void *image, const char *name) { return sim_elf_symbol(image, ".dynsym", name) != NULL; }

/* ---- The interface ---- */

static _Thread_local int current;

static int describe(char *properties, size_t size, size_t architecture, int device) {
    memset(properties, 0x55, size);
    strcpy(properties, "Simulated AMD");
    strcpy(properties + architecture, sim_devices[device]);
    return SIM_OK;
}

const char *hipGetErrorName(hipError_t code) { return sim_error_name(code) ?: "an unknown error"; }
hipError_t hipGetLastError(void) {
    int last = sim_last_error;
    sim_last_error = SIM_OK;
    return last;
}
hipError_t hipInit(unsigned flags) { return SIM_CALL(sim_init(flags)); }
hipError_t hipRuntimeGetVersion(int *version) {
    return SIM_CALL((*version = atoi(sim_setting("VERSION")) ?: HIP_VERSION, 0));
}
hipError_t hipGetDeviceCount(int *count) { return SIM_CALL(sim_check(0) ?: (*count = sim_device_count, 0)); }
#ifdef SIM_HIP_6
/* No package has HIP 6's headers, so its struct is written by offset. The old function is there, and not to be used. */
__attribute__((visibility("default"))) hipError_t hipGetDevicePropertiesR0600(char *properties, int device) {
    return SIM_CALL(sim_check(device) ?: describe(properties, 1472, 1160, device));
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) { (void)properties, (void)device, abort(); }
#else
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    return SIM_CALL(
        sim_check(device)
            ?: describe((char *)properties, sizeof *properties, offsetof(hipDeviceProp_t, gcnArchName), device));
}
#endif
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t which, int device) {
    return SIM_CALL(sim_check(device) ?: (*value = SIM_CORES, which != hipDeviceAttributeMultiprocessorCount));
}
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
    return SIM_CALL(sim_check(device) ?: (*bytes = SIM_MEMORY, 0));
}
__attribute__((visibility("default"))) hipError_t hipDeviceSetLimit(enum hipLimit_t which, size_t size) {
    return SIM_CALL((sim_log("limit %d=%zu", which, size), 0));
}
hipError_t hipGetDevice(int *device) { return SIM_CALL((*device = current, 0)); }
hipError_t hipSetDevice(int device) { return SIM_CALL(sim_check(device) ?: (current = device, 0)); }
hipError_t hipMalloc(void **address, size_t size) { return SIM_CALL(sim_allocate(current, size, (uint64_t *)address)); }
hipError_t hipFree(void *address) { return SIM_CALL(sim_free(current, (uint64_t)address)); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t stream) {
    return SIM_CALL(sim_copy(current, (uint64_t)to, true, (uint64_t)from, false, size, stream));
}
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
    return SIM_CALL(sim_copy(current, (uint64_t)to, false, (uint64_t)from, true, size, stream));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
    return SIM_CALL(sim_copy(current, (uint64_t)to, true, (uint64_t)from, true, size, stream));
}
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    return SIM_CALL(flags > 1 ? SIM_INVALID_VALUE : sim_create_stream(current, (void **)stream));
}
/* As on a real device, a wait that reports an error has waited all the same. */
hipError_t hipStreamSynchronize(hipStream_t stream) {
    int injected = sim_enter(__func__), waited = sim_wait(current, stream, false);
    return sim_leave(injected ?: waited);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return SIM_CALL(sim_wait(current, stream, true)); }
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    return SIM_CALL(sim_load(current, image, (void **)module));
}
hipError_t hipModuleUnload(hipModule_t module) { return SIM_CALL(sim_unload(current, module)); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    return SIM_CALL(sim_function(current, module, name, (void **)function)
                        ?: (*sim_shared_limit(*function) = 64 << 10, 0));
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *size, hipModule_t module, const char *name) {
    return SIM_CALL(sim_global(current, module, name, (uint64_t *)address, size));
}
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute which, hipFunction_t function) {
    return SIM_CALL((*value = sim_max_threads(function), which != HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **arguments,
                                 void **extra) {
    /* Like some real versions, it lets the number of threads wrap. */
    unsigned shape[] = {bx ? gx * bx / bx : gx, gy, gz, bx, by, bz};
    return SIM_CALL(extra ? SIM_INVALID_VALUE : sim_launch(current, function, shape, shared, stream, arguments));
}
