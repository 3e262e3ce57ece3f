/* Devices, memory, modules and streams. Device memory faults if the host touches it, and work waits until it is waited
 * for. */
#define _GNU_SOURCE
#include "sim.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };
enum kind { MEMORY, GLOBAL, MODULE, FUNCTION, STREAM };

/* Anything that a handle or a device address can name. */
struct thing {
    struct thing *next;
    enum kind kind;
    int device;
    struct thing *module; /* of a global or a function */
    char *start;          /* of memory, a global or a module's image */
    size_t size;
    struct sim_code *code; /* of a module */
    int shared_limit;
    char name[256];
    struct sim_layout layout;
    unsigned offsets[SIM_MOST_PARAMETERS];
    struct work *queue;
};

struct work {
    struct work *next;
    struct thing *function; /* or else it is a copy */
    void *to;
    const void *from;
    size_t size;
    uint32_t shape[7];
    _Alignas(64) char buffer[];
};

int sim_device_count;
char sim_devices[SIM_MOST_DEVICES][64];
_Thread_local int sim_last_error;
void (*sim_on_entry)(const char *function);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct thing *things;
static pid_t initialised_in;
static int calls;

const char *sim_setting(const char *name) {
    char variable[64];
    snprintf(variable, sizeof variable, "SIM_%s_%s", sim_vendor, name);
    return getenv(variable) ?: "";
}

void sim_log(const char *format, ...) {
    char line[512];
    int file = getenv("SIM_LOG") ? open(getenv("SIM_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0) return;
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    dprintf(file, "%s %s\n", sim_vendor, line);
    close(file);
}

const char *sim_error_name(int code) {
    return code == SIM_OUT_OF_MEMORY ? "OUT_OF_MEMORY" : code < 1000 ? "A_SIMULATED_ERROR" : NULL;
}

/* Says that the caller has broken a rule, as opposed to having met a limit. */
static int misuse(int code, const char *what) {
    sim_log("misuse: %s", what);
    return code;
}

static void check_last_error(void) {
    if (sim_last_error && !strcmp(sim_vendor, "HIP")) misuse(0, "an error is left for hipGetLastError");
}

int sim_enter(const char *function) {
    if (sim_on_entry) sim_on_entry(function);
    check_last_error();
    if (initialised_in && initialised_in != getpid()) abort(); /* a real driver hangs or worse after a fork */
    pthread_mutex_lock(&lock);
    char numbered[32];
    snprintf(numbered, sizeof numbered, "#%d", ++calls);
    const char *fail = sim_setting("FAIL"), *names[] = {function, numbered};
    for (int i = 0; i < 2; i++)
        if (!strncmp(fail, names[i], strlen(names[i])) && fail[strlen(names[i])] == '=') {
            sim_log("injected %s", function);
            return atoi(strchr(fail, '=') + 1);
        }
    return SIM_OK;
}

int sim_leave(int result) {
    pthread_mutex_unlock(&lock);
    return sim_last_error = result;
}

__attribute__((destructor)) static void report_leftovers(void) {
    int left[STREAM + 1] = {0}, queued = 0;
    check_last_error();
    for (struct thing *thing = things; thing; thing = thing->next) left[thing->kind]++, queued += thing->queue != NULL;
    if (initialised_in == getpid())
        sim_log("exit allocations=%d modules=%d busy=%d", left[MEMORY], left[MODULE], queued);
}

int sim_init(unsigned flags) {
    if (flags) return misuse(SIM_INVALID_VALUE, "flags");
    if (!initialised_in) {
        char all[SIM_MOST_DEVICES][64], *list = strdupa(sim_setting("DEVICES")), *rest;
        const char *visible = NULL;
        int count = 0;
        for (char *name = strtok_r(list, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
            strcpy(all[count++], name);
        for (int i = 0; sim_hiders[i] && !visible; i++) visible = getenv(sim_hiders[i]);
        list = strdupa(visible ?: "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
        for (char *n = strtok_r(list, ",", &rest); n && (unsigned)atoi(n) < (unsigned)count;
             n = strtok_r(NULL, ",", &rest))
            strcpy(sim_devices[sim_device_count++], all[atoi(n)]);
        initialised_in = getpid();
    }
    return sim_device_count ? SIM_OK : SIM_NO_DEVICE;
}

int sim_check(int device) {
    if (!initialised_in) return misuse(SIM_NOT_INITIALIZED, "not initialised");
    if (device < 0) return misuse(SIM_INVALID_CONTEXT, "no current context");
    return device < sim_device_count ? SIM_OK : misuse(SIM_INVALID_DEVICE, "no such device");
}

static struct thing *add(enum kind kind, int device) {
    struct thing *thing = calloc(1, sizeof *thing);
    *thing = (struct thing){.next = things, .kind = kind, .device = device};
    return things = thing;
}

/* Forgets a thing, and what belongs to it. */
static void discard(struct thing *gone) {
    for (struct thing **link = &things, *thing; (thing = *link);) {
        if (thing == gone || thing->module == gone) *link = thing->next;
        else link = &thing->next;
        if (thing->module == gone) free(thing);
    }
    free(gone);
}

static struct thing *find(enum kind kind, int device, const void *handle) {
    struct thing *thing = things;
    while (thing && thing != handle) thing = thing->next;
    if (thing && thing->kind == kind && thing->device == device) return thing;
    misuse(0, "a handle that is stale, or of another device");
    return NULL;
}

/* The memory or the global that holds a range. */
static struct thing *holder(uint64_t address, size_t size) {
    for (struct thing *thing = things; thing; thing = thing->next) {
        uint64_t offset = address - (uint64_t)thing->start;
        if (thing->kind <= GLOBAL && offset < thing->size && size <= thing->size - offset) return thing;
    }
    return NULL;
}

static void protect(int device, int access) {
    for (struct thing *thing = things; thing; thing = thing->next)
        if (thing->kind == MEMORY && thing->device == device) mprotect(thing->start, thing->size, access);
}

static void run(struct work *work) {
    size_t count = 0;
    for (struct thing *thing = things; thing; thing = thing->next) count++;
    uint64_t allocations[count][2];
    count = 0;
    for (struct thing *thing = things; thing; thing = thing->next)
        if (thing->kind <= GLOBAL && thing->device == work->function->device)
            allocations[count][0] = (uint64_t)thing->start, allocations[count++][1] = thing->size;
    sim_code_run(work->function->module->code, work->function->name, work->shape, work->buffer, allocations, count);
}

static void drain(struct thing *stream) {
    if (!stream->queue) return;
    protect(stream->device, PROT_READ | PROT_WRITE);
    for (struct work *work; (work = stream->queue); free(work)) {
        stream->queue = work->next;
        if (work->function) run(work);
        else memmove(work->to, work->from, work->size);
    }
    protect(stream->device, PROT_NONE);
}

/* Real drivers wait for the whole device before they take anything away from it. */
static void drain_device(int device) {
    for (struct thing *thing = things; thing; thing = thing->next)
        if (thing->kind == STREAM && thing->device == device) drain(thing);
}

static struct work *enqueue(struct thing *stream, size_t buffer_size) {
    struct work **link = &stream->queue;
    while (*link) link = &(*link)->next;
    *link = aligned_alloc(64, sizeof **link + (buffer_size + 63) / 64 * 64);
    memset(*link, 0, sizeof **link);
    return *link;
}

int sim_allocate(int device, size_t size, uint64_t *address) {
    if (sim_check(device)) return sim_check(device);
    if (size == 0) return misuse(SIM_INVALID_VALUE, "an empty allocation");
    if (size > SIM_MEMORY) return SIM_OUT_OF_MEMORY;
    struct thing *memory = add(MEMORY, device);
    memory->size = size;
    memory->start = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory->start, size, PROT_READ | PROT_WRITE);
    memset(memory->start, 0xa5, size);
    mprotect(memory->start, size, PROT_NONE);
    *address = (uint64_t)memory->start;
    return SIM_OK;
}

int sim_free(int device, uint64_t address) {
    struct thing *memory = holder(address, 0);
    if (!memory || memory->kind != MEMORY || memory->device != device || (uint64_t)memory->start != address)
        return misuse(SIM_INVALID_VALUE, "freeing what this device did not allocate");
    drain_device(device);
    munmap(memory->start, memory->size + PAGE);
    discard(memory);
    return SIM_OK;
}

int sim_create_stream(int device, void **stream) {
    return sim_check(device) ?: (*stream = add(STREAM, device), SIM_OK);
}

int sim_wait(int device, void *handle, bool destroy) {
    if (!handle) return sim_check(device) ?: (drain_device(device), SIM_OK);
    struct thing *stream = find(STREAM, device, handle);
    if (!stream) return SIM_INVALID_HANDLE;
    drain(stream);
    if (destroy) discard(stream);
    return SIM_OK;
}

int sim_copy(int device, uint64_t to, bool to_device, uint64_t from, bool from_device, size_t size, void *handle) {
    struct thing *stream = find(STREAM, device, handle), *ends[] = {holder(to, size), holder(from, size)};
    if (!stream) return SIM_INVALID_HANDLE;
    for (int i = 0; i < 2; i++)
        if ((i ? from_device : to_device) ? !ends[i] || ends[i]->device != device : ends[i] != NULL)
            return misuse(SIM_INVALID_VALUE, "an end of a copy is not where its direction says");
    *enqueue(stream, 0) = (struct work){.to = (void *)to, .from = (void *)from, .size = size};
    if (!ends[0] || ends[0]->kind != GLOBAL)
        sim_log("copy device=%d to=%s bytes=%zu", device, to_device ? "device" : "host", size);
    return SIM_OK;
}

int sim_load(int device, const void *image, void **handle) {
    char target[64], path[4096];
    size_t length;
    int refusal = sim_check(device) ?: sim_examine(image, sim_devices[device], &length, target);
    if (refusal) return misuse(refusal, "an image that does not suit the device");
    if (!strcmp(sim_setting("REFUSE"), target) || !strcmp(sim_setting("REFUSE"), "all")) return SIM_INVALID_IMAGE;

    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < length; i++) hash = (hash ^ ((const unsigned char *)image)[i]) * 0x100000001b3;
    snprintf(path, sizeof path, "%s/%016lx", getenv("SIM_TWINS"), hash);
    int twin = open(path, O_RDONLY | O_CLOEXEC);
    struct sim_code *code = sim_code_load(image, twin);
    if (twin >= 0) close(twin);
    if (!code) return misuse(SIM_INVALID_IMAGE, "an image that is not, byte for byte, one that was built");

    struct thing *module = *handle = add(MODULE, device);
    module->start = (char *)image; /* not copied: the caller must keep it, as for HIP */
    module->code = code;
    sim_log("load device=%d image=%s", device, target);
    return SIM_OK;
}

int sim_unload(int device, void *handle) {
    struct thing *module = find(MODULE, device, handle);
    if (!module) return SIM_INVALID_HANDLE;
    drain_device(device);
    sim_code_unload(module->code);
    discard(module);
    return SIM_OK;
}

int sim_function(int device, void *handle, const char *name, void **result) {
    struct thing *module = find(MODULE, device, handle);
    struct sim_layout layout = {.max_threads = 1024};
    if (!module) return SIM_INVALID_HANDLE;
    if (!sim_find_kernel(module->start, name, &layout)) return misuse(SIM_NOT_FOUND, "a kernel that the image lacks");
    uint32_t declared[SIM_MOST_PARAMETERS][2];
    if (sim_code_parameters(module->code, name, declared) != (int)layout.count)
        return misuse(SIM_INVALID_VALUE, "the number of parameters");

    struct thing *function = *result = add(FUNCTION, device);
    for (unsigned i = 0; i < layout.count; i++) {
        unsigned size = declared[i][0], alignment = declared[i][1];
        if (size != layout.sizes[i]) return misuse(SIM_INVALID_VALUE, "the size of a parameter");
        function->offsets[i] = (unsigned)(function->size + alignment - 1) / alignment * alignment;
        function->size = function->offsets[i] + size;
        if (layout.offsets[i] && layout.offsets[i] != function->offsets[i])
            return misuse(SIM_INVALID_VALUE, "the place of a parameter");
    }
    function->module = module;
    function->layout = layout;
    function->shared_limit = 48 << 10;
    snprintf(function->name, sizeof function->name, "%s", name);
    return SIM_OK;
}

int *sim_shared_limit(void *function) { return &((struct thing *)function)->shared_limit; }

int sim_max_threads(void *function) { return (int)((struct thing *)function)->layout.max_threads; }

int sim_global(int device, void *handle, const char *name, uint64_t *address, size_t *size) {
    struct thing *module = find(MODULE, device, handle);
    if (!module) return SIM_INVALID_HANDLE;
    if (!sim_has_global(module->start, name)) return SIM_NOT_FOUND;
    if (!(*address = sim_code_global(module->code, name, size))) abort();
    if (!holder(*address, *size)) {
        struct thing *global = add(GLOBAL, device);
        global->module = module, global->start = (char *)*address, global->size = *size;
    }
    return SIM_OK;
}

/* An argument that is the address of anything but this device's memory would fault, or worse, on a real device. */
static bool is_foreign(int device, uint64_t value) {
    struct thing *memory = holder(value, 0);
    unsigned char resident;
    return memory ? memory->device != device
                  : value >> 32 && mincore((void *)(value & -(uint64_t)PAGE), 1, &resident) == 0;
}

int sim_launch(int device, void *handle, const unsigned shape[6], unsigned shared, void *stream_handle,
               void **arguments) {
    struct thing *function = find(FUNCTION, device, handle), *stream = find(STREAM, device, stream_handle);
    if (!function || !stream) return SIM_INVALID_HANDLE;
    uint64_t teams = (uint64_t)shape[0] * shape[1] * shape[2], threads = (uint64_t)shape[3] * shape[4] * shape[5];
    if (!teams || !threads || threads > function->layout.max_threads || shape[0] >> 31 ||
        (int)shared > function->shared_limit)
        return SIM_INVALID_VALUE;
    /* OpenMP hands a region the host's value of a pointer that leads to nothing present. */
    bool is_region = strstr(function->name, "__omp_offloading_") == function->name;
    for (unsigned i = 0; i < function->layout.count && !is_region; i++)
        if (function->layout.sizes[i] == 8 && is_foreign(device, *(const uint64_t *)arguments[i]))
            return misuse(SIM_ILLEGAL_ADDRESS, "a pointer to the host, or to another device");

    struct work *work = enqueue(stream, function->size);
    *work = (struct work){.function = function, .shape[6] = shared};
    memcpy(work->shape, shape, 6 * sizeof *shape);
    for (unsigned i = 0; i < function->layout.count; i++)
        memcpy(work->buffer + function->offsets[i], arguments[i], function->layout.sizes[i]);
    sim_log("launch device=%d kernel=%s grid=%u,%u,%u block=%u,%u,%u shared=%u", device, function->name, shape[0],
            shape[1], shape[2], shape[3], shape[4], shape[5], shared);
    return SIM_OK;
}
