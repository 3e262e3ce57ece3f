/* Settings, the log, the way into and out of every call, and the devices. */
#include "sim.h"

#include <fcntl.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NANOSECONDS_PER_CALL = 500 };

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
int sim_device_count;
struct sim_device sim_devices[SIM_MOST_DEVICES];
struct sim_counters sim_counters;
_Thread_local int sim_last_error;
void (*sim_on_entry)(const char *function);
static pid_t initialised_in;
static bool has_shut_down;
static void *handles;

const char *sim_setting(const char *name) {
    char variable[64];
    snprintf(variable, sizeof variable, "SIM_%s_%s", sim_vendor, name);
    return getenv(variable) ?: "";
}

bool sim_has(const char *name) { return strcmp(sim_setting(name), "no"); }

size_t sim_memory_size(void) { return (size_t)atoll(sim_setting("MEMORY")) ?: (size_t)4 << 30; }

uint64_t sim_random(void) {
    static unsigned state;
    static bool is_seeded;
    if (!is_seeded) state = (unsigned)atoi(sim_setting("SEED")), is_seeded = true;
    return (uint64_t)rand_r(&state) >> 4;
}

static void append(const char *variable, const char *prefix, const char *line) {
    int file = getenv(variable) ? open(getenv(variable), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0) return;
    dprintf(file, "%s%s%s\n", prefix, *prefix ? " " : "", line);
    close(file);
}

void sim_log(const char *format, ...) {
    char *line;
    va_list values;
    va_start(values, format);
    if (getenv("SIM_LOG") && vasprintf(&line, format, values) >= 0) append("SIM_LOG", sim_vendor, line), free(line);
    va_end(values);
}

int sim_misuse(int code, const char *what) {
    sim_log("misuse: %s", what);
    return code;
}

void sim_give_up(const char *why) {
    fprintf(stderr, "simulated GPU: %s\n", why);
    _exit(70);
}

const char *sim_error_name(int code) {
    if (code == SIM_OUT_OF_MEMORY) return "OUT_OF_MEMORY";
    if (code == SIM_NOT_SUPPORTED) return "NOT_SUPPORTED_BY_THE_SIMULATOR";
    return code < 1000 ? "A_SIMULATED_ERROR" : NULL;
}

static void check_last_error(void) {
    if (sim_last_error && sim_is_hip) sim_misuse(0, "an error is left for hipGetLastError");
}

void sim_note_call(const char *function) { append("SIM_CALLS", "", function); }

int sim_enter(const char *function) {
    if (sim_on_entry) sim_on_entry(function);
    check_last_error();
    if (initialised_in && initialised_in != getpid()) abort(); /* a real driver hangs or worse after a fork */
    pthread_mutex_lock(&sim_lock);
    sim_note_call(function);
    sim_counters.clock += NANOSECONDS_PER_CALL;
    char numbered[32];
    snprintf(numbered, sizeof numbered, "#%lu", ++sim_counters.calls);
    const char *fail = sim_setting("FAIL"), *names[] = {function, numbered};
    for (int i = 0; i < 2; i++)
        if (!strncmp(fail, names[i], strlen(names[i])) && fail[strlen(names[i])] == '=') {
            sim_log("injected %s", function);
            return atoi(strchr(fail, '=') + 1);
        }
    if (sim_is_in_callback()) return sim_misuse(SIM_NOT_PERMITTED, "a call from a host callback");
    return has_shut_down ? SIM_DEINITIALIZED : SIM_OK;
}

int sim_leave(int result) {
    pthread_mutex_unlock(&sim_lock);
    sim_last_error = result == SIM_NOT_READY ? SIM_OK : result;
    return result;
}

static const struct {
    const char *name;
    const uint64_t *value;
} FIGURES[] = {
    {"calls", &sim_counters.calls},
    {"waits", &sim_counters.waits},
    {"stalls", &sim_counters.stalls},
    {"allocated", &sim_counters.allocations},
    {"instructions", &sim_counters.instructions},
    {"clock", &sim_counters.clock},
    {"to_device", &sim_counters.busy[SIM_TO_DEVICE]},
    {"to_host", &sim_counters.busy[SIM_TO_HOST]},
    {"compute", &sim_counters.busy[SIM_COMPUTE]},
};
enum { FIGURE_COUNT = sizeof FIGURES / sizeof *FIGURES };

uint64_t sim_counter(const char *name) {
    pthread_mutex_lock(&sim_lock);
    int i = 0;
    while (i < FIGURE_COUNT && strcmp(FIGURES[i].name, name)) i++;
    if (i == FIGURE_COUNT) sim_give_up("there is no such counter");
    uint64_t value = *FIGURES[i].value;
    pthread_mutex_unlock(&sim_lock);
    return value;
}

__attribute__((destructor)) static void report(void) {
    check_last_error();
    if (initialised_in != getpid()) return;
    char figures[FIGURE_COUNT * 40], *end = figures;
    pthread_mutex_lock(&sim_lock);
    for (int i = 0; i < FIGURE_COUNT; i++) end += sprintf(end, " %s=%lu", FIGURES[i].name, *FIGURES[i].value);
    sim_log("exit allocations=%d modules=%d busy=%d%s", sim_count_allocations(), sim_count_modules(),
            sim_count_busy_streams(), figures);
    pthread_mutex_unlock(&sim_lock);
}

/* Exit handlers and static objects that are older than `cuInit` come after this. */
static void shut_down(void) {
    if (initialised_in != getpid()) return;
    pthread_mutex_lock(&sim_lock);
    has_shut_down = true;
    pthread_mutex_unlock(&sim_lock);
}

int sim_init(unsigned flags) {
    if (flags) return sim_misuse(SIM_INVALID_VALUE, "flags");
    if (!initialised_in) {
        char *all[SIM_MOST_DEVICES], *list = strdupa(sim_setting("DEVICES")), *rest;
        const char *visible = NULL;
        unsigned count = 0;
        for (char *name; count < SIM_MOST_DEVICES && (name = strtok_r(count ? NULL : list, ", ", &rest));)
            all[count++] = name;
        for (int i = 0; sim_hiders[i] && !visible; i++) visible = getenv(sim_hiders[i]);
        list = strdupa(visible ?: "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
        for (char *n = strtok_r(list, ",", &rest); n && (unsigned)atoi(n) < count && sim_device_count < (int)count;
             n = strtok_r(NULL, ",", &rest)) {
            struct sim_device *device = &sim_devices[sim_device_count++];
            snprintf(device->name, sizeof device->name, "%s", all[atoi(n)]);
            device->stack_bytes = 1 << 10, device->heap_bytes = 8 << 20;
        }
        initialised_in = getpid();
        if (!sim_is_hip && strcmp(sim_setting("SHUTDOWN"), "no")) atexit(shut_down);
    }
    return sim_device_count ? SIM_OK : SIM_NO_DEVICE;
}

int sim_check(int device) {
    if (!initialised_in) return sim_misuse(SIM_NOT_INITIALIZED, "not initialised");
    if (device < 0) return sim_misuse(SIM_INVALID_CONTEXT, "no current context");
    return device < sim_device_count ? SIM_OK : sim_misuse(SIM_INVALID_DEVICE, "no such device");
}

int sim_usable(int device) { return sim_check(device) ?: sim_devices[device].fault; }

static int by_address(const void *a, const void *b) { return (a > b) - (a < b); }

void *sim_new(enum sim_kind kind, size_t size) {
    enum sim_kind *object = calloc(1, size);
    *object = kind;
    tsearch(object, &handles, by_address);
    return object;
}

void *sim_find(enum sim_kind kind, const void *handle) {
    if (tfind(handle, &handles, by_address) && *(const enum sim_kind *)handle == kind) return (void *)handle;
    sim_misuse(0, "a handle that is stale, or of another kind");
    return NULL;
}

void sim_forget(void *handle) { tdelete(handle, &handles, by_address); }
