/* Images, kernels and launches. A cubin cannot be executed, so its twin is: the PTX that it was assembled from, which
 * lies in the folder SIM_TWINS under the cubin's FNV-1a hash. */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

struct module {
    enum sim_kind kind;
    int device, pending_launches;
    const void *image; /* for HIP it is not copied: the caller must keep it */
    struct gpu_code *code;
    struct function *functions;
};

struct function {
    enum sim_kind kind;
    struct module *module;
    char *name;
    struct gpu_kernel kernel;
    size_t argument_bytes;
    int shared_limit;
    struct function *next;
};

struct launch {
    struct sim_work work;
    struct function *function;
    struct gpu_launch settings;
    char arguments[];
};

static int loaded;

static bool is_cubin(const void *image) { return !sim_is_hip && !strncmp(image, ELFMAG, SELFMAG); }

/* NULL if there is none. The caller frees it. */
static char *read_twin(const unsigned char *image, size_t length) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++) hash = (hash ^ image[i]) * 0x100000001b3;
    char path[4096], *text = NULL;
    snprintf(path, sizeof path, "%s/%016lx", getenv("SIM_TWINS"), hash);
    FILE *file = fopen(path, "re");
    if (file && getdelim(&text, &(size_t){0}, '\0', file) < 0) sim_give_up("a twin cannot be read");
    if (file) fclose(file);
    return text;
}

int sim_load(int device, const void *image, void **handle) {
    char target[64], *twin = NULL;
    size_t length;
    if (sim_usable(device)) return sim_usable(device);
    int refusal = sim_examine(image, sim_devices[device].name, &length, target);
    if (refusal) return refusal;
    if (!strcmp(sim_setting("REFUSE"), target) || !strcmp(sim_setting("REFUSE"), "all")) return SIM_INVALID_IMAGE;
    if (is_cubin(image) && !getenv("SIM_TWINS")) return SIM_NOT_SUPPORTED;
    if (is_cubin(image) && !(twin = read_twin(image, length)))
        return sim_misuse(SIM_INVALID_IMAGE, "an image that is not, byte for byte, one that was built");

    struct module *module = *handle = sim_new(SIM_MODULE, sizeof *module);
    module->device = device;
    module->image = sim_is_hip ? image : memcpy(calloc(1, length + 1), image, length);
    const char *fault = gpu_load(twin ?: image, twin ? strlen(twin) : length, &module->code);
    if (fault) sim_give_up(fault);
    free(twin);
    sim_devices[device].has_heap |= gpu_uses_heap(module->code);
    sim_stall(device, NULL, true, sim_random() % 2);
    loaded++;
    sim_log("load device=%d image=%s", device, target);
    return SIM_OK;
}

int sim_unload(void *handle) {
    struct module *module = sim_find(SIM_MODULE, handle);
    if (!module) return SIM_INVALID_HANDLE;
    if (module->pending_launches)
        return sim_misuse(SIM_INVALID_VALUE, "unloading a module whose kernels have not ended");
    for (struct function *function; (function = module->functions); free(function)) {
        module->functions = function->next;
        sim_forget(function), free(function->name);
    }
    sim_remove_globals(module);
    gpu_unload(module->code);
    if (!sim_is_hip) free((void *)module->image);
    sim_forget(module), free(module);
    loaded--;
    return SIM_OK;
}

int sim_count_modules(void) { return loaded; }

int sim_function(void *handle, const char *name, int shared_limit, void **result) {
    struct module *module = sim_find(SIM_MODULE, handle);
    struct gpu_kernel kernel;
    if (!module) return SIM_INVALID_HANDLE;
    for (struct function *known = module->functions; known; known = known->next)
        if (!strcmp(known->name, name)) return *result = known, SIM_OK;
    if (!gpu_kernel(module->code, name, &kernel)) return SIM_NOT_FOUND;
    struct function *function = *result = sim_new(SIM_FUNCTION, sizeof *function);
    const uint32_t *last = kernel.count ? kernel.parameters[kernel.count - 1] : (const uint32_t[]){0, 0};
    *function = (struct function){SIM_FUNCTION,      module,       strdup(name),     kernel,
                                  last[0] + last[1], shared_limit, module->functions};
    module->functions = function;
    /* CUDA loads each kernel only now. */
    if (!sim_is_hip) sim_stall(module->device, NULL, true, sim_random() % 2);
    return SIM_OK;
}

int *sim_shared_limit(void *handle) {
    struct function *function = sim_find(SIM_FUNCTION, handle);
    return function ? &function->shared_limit : NULL;
}

int sim_max_threads(void *handle) {
    struct function *function = sim_find(SIM_FUNCTION, handle);
    return function ? (int)function->kernel.max_threads : 0;
}

int sim_global(void *handle, const char *name, uint64_t *address, size_t *size) {
    struct module *module = sim_find(SIM_MODULE, handle);
    uint64_t start;
    size_t length;
    if (!module) return SIM_INVALID_HANDLE;
    if (is_cubin(module->image) && !sim_elf_symbol(module->image, ".symtab", name)) return SIM_NOT_FOUND;
    if (!(start = gpu_global(module->code, name, &length))) return SIM_NOT_FOUND;
    sim_add_global(module->device, module, start, length);
    if (address) *address = start;
    if (size) *size = length;
    return SIM_OK;
}

/* A fault is sticky on NVIDIA, and ends the process on AMD. The host's floating-point mode is no part of a GPU's. */
static void run(struct sim_work *work) {
    struct launch *launch = (struct launch *)work;
    struct function *function = launch->function;
    function->module->pending_launches--;
    if (sim_devices[work->device].fault) return;
    size_t count;
    struct gpu_range *ranges = sim_ranges(work->device, &count);
    fenv_t hosts;
    fegetenv(&hosts), fesetenv(FE_DFL_ENV);
    struct gpu_outcome outcome = gpu_run(function->module->code, function->name, &launch->settings, launch->arguments,
                                         function->argument_bytes, ranges, count);
    fesetenv(&hosts);
    free(ranges);
    sim_counters.instructions += outcome.instructions;
    if (!outcome.fault) return;
    if (!outcome.code) sim_give_up(outcome.fault);
    fprintf(stderr, "simulated GPU: %s\n", outcome.fault);
    if (sim_is_hip) abort();
    sim_devices[work->device].fault = outcome.code;
}

/* Both vendors mark the buffer with 1, and the address of its size with 2. */
static int take_arguments(struct function *function, char *into, void **arguments, void **extra) {
    if (extra) {
        if (arguments || extra[0] != (void *)1 || extra[2] != (void *)2 ||
            *(size_t *)extra[3] < function->argument_bytes)
            return sim_misuse(SIM_INVALID_VALUE, "the buffer of arguments");
        if (function->argument_bytes) memcpy(into, extra[1], function->argument_bytes);
    }
    for (unsigned i = 0; i < function->kernel.count && !extra; i++)
        memcpy(into + function->kernel.parameters[i][0], arguments[i], function->kernel.parameters[i][1]);
    return SIM_OK;
}

int sim_launch(int current, void *handle, struct gpu_launch settings, void *stream, void **arguments, void **extra) {
    struct function *function = sim_find(SIM_FUNCTION, handle);
    int number = sim_device_of(current, stream);
    if (!function || number < 0) return SIM_INVALID_HANDLE;
    if (sim_usable(current)) return sim_usable(current);
    if (number != function->module->device || number != current)
        return sim_misuse(SIM_INVALID_HANDLE, "a kernel, a stream and a current device that do not go together");
    const uint32_t *grid = settings.grid, *block = settings.block;
    uint64_t teams = (uint64_t)grid[0] * grid[1] * grid[2], threads = (uint64_t)block[0] * block[1] * block[2];
    if (!teams || !threads || threads > function->kernel.max_threads || grid[0] >> 31 ||
        settings.shared_bytes > (uint32_t)function->shared_limit)
        return SIM_INVALID_VALUE;

    struct sim_device *device = &sim_devices[number];
    settings.device = (uint32_t)number, settings.seed = sim_random();
    settings.heap_bytes = device->heap_bytes, settings.stack_bytes = device->stack_bytes;
    struct launch *launch = calloc(1, sizeof *launch + function->argument_bytes);
    int refusal = sim_admit(function->module->image, function->name, &function->kernel, &settings)
                      ?: take_arguments(function, launch->arguments, arguments, extra);
    if (refusal) return free(launch), refusal;
    launch->work.run = run, launch->function = function, launch->settings = settings;
    function->module->pending_launches++;
    device->has_used_heap |= gpu_uses_heap(function->module->code);
    sim_guard_managed(true);
    uint64_t nanoseconds = (uint64_t)atoll(sim_setting("KERNEL_TIME")) ?: 2000 + teams * threads / 10;
    sim_enqueue(current, stream, &launch->work, SIM_COMPUTE, nanoseconds);
    sim_log("launch device=%d kernel=%s grid=%u,%u,%u block=%u,%u,%u shared=%u", number, function->name, grid[0],
            grid[1], grid[2], block[0], block[1], block[2], settings.shared_bytes);
    return SIM_OK;
}
