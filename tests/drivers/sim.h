/* What the two simulated drivers share. docs/simulator.md says how to use them, and which rules they hold their callers
 * to. cuda.c and hip.c are the vendors' interfaces, and say where the vendors differ. */
#ifndef SIM_H
#define SIM_H

#include <elf.h>
#include <pthread.h>

#include "gpu.h"

#define SIM_EXPORTED __attribute__((visibility("default")))

enum { SIM_MOST_DEVICES = 16, SIM_CORES = 4 };

/* CUDA and HIP give these the same numbers; each driver asserts that. */
enum {
    SIM_OK = 0,
    SIM_INVALID_VALUE = 1,
    SIM_OUT_OF_MEMORY = 2,
    SIM_NOT_INITIALIZED = 3,
    SIM_DEINITIALIZED = 4,
    SIM_NO_DEVICE = 100,
    SIM_INVALID_DEVICE = 101,
    SIM_INVALID_IMAGE = 200,
    SIM_INVALID_CONTEXT = 201,
    SIM_NO_BINARY = 209,
    SIM_INVALID_HANDLE = 400,
    SIM_NOT_FOUND = 500,
    SIM_NOT_READY = 600,
    SIM_PEER_ALREADY_ENABLED = 704,
    SIM_ALREADY_REGISTERED = 712,
    SIM_NOT_REGISTERED = 713,
    SIM_NOT_PERMITTED = 800,
    SIM_NOT_SUPPORTED = 801,
};

/* ---- Each driver defines these ---- */

extern const char sim_vendor[];        /* CUDA or HIP */
extern const char *const sim_hiders[]; /* the *_VISIBLE_DEVICES variables, ended by NULL */
extern const bool sim_is_hip;

/* Gives the image's length and the architecture that it is for, or why it does not load on `device`. */
int sim_examine(const void *image, const char *device, size_t *length, char target[64]);
/* Whether the driver would launch a kernel of the image. It may ask for other `settings`. */
int sim_admit(const void *image, const char *name, const struct gpu_kernel *kernel, struct gpu_launch *settings);

/* ---- sim.c: settings, the log, entering and leaving, and the devices ---- */

enum sim_engine { SIM_TO_DEVICE, SIM_TO_HOST, SIM_COMPUTE, SIM_NO_ENGINE };

struct sim_device {
    char name[64];
    int fault; /* which all later work meets */
    size_t used, idle_in_pool, pool_threshold;
    bool reaches[SIM_MOST_DEVICES], reaches_pool[SIM_MOST_DEVICES];
    size_t stack_bytes, heap_bytes;
    bool has_heap, has_used_heap;
    struct sim_stream *legacy_stream;
    /* On the virtual clock: when each engine is free, and the time before which no new work starts. */
    uint64_t free_at[SIM_NO_ENGINE], not_before;
};

struct sim_counters {
    uint64_t calls, waits, stalls, allocations, instructions;
    uint64_t clock, busy[SIM_NO_ENGINE]; /* in nanoseconds */
};

extern pthread_mutex_t sim_lock;
extern int sim_device_count;
extern struct sim_device sim_devices[SIM_MOST_DEVICES];
extern struct sim_counters sim_counters;
/* What this thread's last failed call gave. HIP's callers must take it, or the program's own code would find it. */
extern _Thread_local int sim_last_error;

/* For test programs. The first may be set, to be called at the start of each entry point with no lock held. The second
 * gives a figure of the log's last line by its name. */
extern SIM_EXPORTED void (*sim_on_entry)(const char *function);
SIM_EXPORTED uint64_t sim_counter(const char *name);

const char *sim_setting(const char *name);
/* Whether a setting is anything but `no`. */
bool sim_has(const char *name);
size_t sim_memory_size(void);
uint64_t sim_random(void);
void sim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Logs that the caller has broken a rule, as opposed to having met a limit. Gives `code`. */
int sim_misuse(int code, const char *what);
/* Ends the process with status 70, for what the simulator cannot do. */
_Noreturn void sim_give_up(const char *why);
const char *sim_error_name(int code);

/* An entry point is `return SIM_CALL(expression)`: it takes the one lock, and may fail instead, as FAIL asks. One that
 * cannot fail only notes that it has been called. */
void sim_note_call(const char *function);
int sim_enter(const char *function);
int sim_leave(int result);
#define SIM_CALL(work) sim_leave(sim_enter(__func__) ?: (int)(work))

int sim_init(unsigned flags);
/* Not initialised, or no such device. The second also gives the fault of an earlier kernel. */
int sim_check(int device);
int sim_usable(int device);

/* Handles are checked before they are followed. Each object starts with its kind. */
enum sim_kind { SIM_STREAM = 1, SIM_EVENT, SIM_MODULE, SIM_FUNCTION };
void *sim_new(enum sim_kind kind, size_t size);
void *sim_find(enum sim_kind kind, const void *handle);
void sim_forget(void *handle);

/* ---- memory.c ---- */

enum sim_memory_kind { SIM_DEVICE_MEMORY, SIM_POOL_MEMORY, SIM_GLOBAL, SIM_PINNED, SIM_REGISTERED, SIM_MANAGED };
enum sim_end { SIM_HOST_END, SIM_DEVICE_END, SIM_EITHER_END };

int sim_allocate(int device, enum sim_memory_kind kind, size_t size, uint64_t *address);
/* `kind` is the one that the function is for. Device memory stands for pooled and managed memory too. */
int sim_free(enum sim_memory_kind kind, uint64_t address);
int sim_register(void *start, size_t size);
/* Fails unless `host` lies in pinned or registered memory. */
int sim_find_pinned(uint64_t *address, const void *host);
int sim_allocate_async(int device, void *stream, size_t size, uint64_t *address);
int sim_free_async(int device, void *stream, uint64_t address);
int sim_enable_peer(int device, int peer);
int sim_copy(int device, void *stream, uint64_t to, enum sim_end to_end, uint64_t from, enum sim_end from_end,
             size_t size);
int sim_fill(int device, void *stream, uint64_t to, unsigned char value, size_t size);
void sim_add_global(int device, const void *module, uint64_t address, size_t size);
void sim_remove_globals(const void *module);
/* What the device's kernels can reach. The caller frees it. */
struct gpu_range *sim_ranges(int device, size_t *count);
/* Where the host may not touch managed memory while kernels run, makes it fault or work again. */
void sim_guard_managed(bool is_guarded);
int sim_count_allocations(void);

/* ---- streams.c ---- */

struct sim_work {
    /* Does it, with the lock held. It is called even after a fault. */
    void (*run)(struct sim_work *work);
    int device;
    /* The rest is for streams.c. */
    struct sim_work *next;
    struct sim_point *after;
    size_t after_count;
};

/* Each takes the current device, which counts only if `stream` stands for a default stream. */
int sim_create_stream(int device, unsigned flags, void **stream);
int sim_destroy_stream(void *stream);
/* Gives -1 for a handle that is no stream. */
int sim_device_of(int device, void *stream);
/* Takes over `work`, which is from `malloc`. It keeps `engine` busy for `nanoseconds`. */
void sim_enqueue(int device, void *stream, struct sim_work *work, enum sim_engine engine, uint64_t nanoseconds);
int sim_wait_for_stream(int device, void *stream);
int sim_wait_for_device(int device);
int sim_query_stream(int device, void *stream);
/* The host is held up by a call that is not a wait: until the stream's work is done, or with NULL for `stream` and
 * `everything`, the device's. Unless it `drains`, only the clock shows it, and the work may stay undone. */
void sim_stall(int device, void *stream, bool everything, bool drains);
/* Later work on the device starts only when all earlier work has ended. */
void sim_serialise(int device);
int sim_create_event(int device, void **event);
int sim_destroy_event(void *event);
int sim_record(int device, void *event, void *stream);
int sim_follow(int device, void *stream, void *event);
int sim_wait_for_event(void *event, bool only_asks);
int sim_elapsed(float *milliseconds, void *start, void *end);
/* One of the two functions is given. The first is skipped after a fault, and the second is told of it. */
int sim_call_back(int device, void *stream, void (*plain)(void *), void (*told)(void *, int, void *), void *data);
bool sim_is_in_callback(void);
int sim_count_busy_streams(void);

/* ---- modules.c ---- */

int sim_load(int device, const void *image, void **module);
int sim_unload(void *module);
int sim_function(void *module, const char *name, int shared_limit, void **function);
int sim_global(void *module, const char *name, uint64_t *address, size_t *size);
/* The dynamic shared memory that a function may have. */
int *sim_shared_limit(void *function);
int sim_max_threads(void *function);
/* `extra` is the vendors' list with a buffer of all the arguments. */
int sim_launch(int device, void *function, struct gpu_launch shape, void *stream, void **arguments, void **extra);
int sim_count_modules(void);

/* ---- elf.c ---- */

size_t sim_elf_length(const Elf64_Ehdr *elf);
const Elf64_Shdr *sim_elf_section(const Elf64_Ehdr *elf, const char *name);
const Elf64_Sym *sim_elf_symbol(const Elf64_Ehdr *elf, const char *table, const char *name);

#endif
