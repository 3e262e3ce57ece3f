/* What the two simulated drivers share. They read the images that they are given and refuse what a real driver refuses.
 * To compute, the CUDA one executes PTX (ptx.c), and the HIP one runs a host build of the same source (twin.c). What
 * stands in for an image is its twin, which the test harness files under the image's hash.
 *
 * Each is set up by variables that start with SIM_CUDA_ or SIM_HIP_:
 *   DEVICES  a list of architectures          VERSION  what the driver reports
 *   FAIL     FUNCTION=CODE fails every call to it; #N=CODE fails the Nth call of any function
 *   REFUSE   images for this architecture do not load, though they match
 * and by SIM_TWINS, the folder of twins, and SIM_LOG, a file that gets a line for each event.
 */
#ifndef SIM_H
#define SIM_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SIM_MOST_DEVICES = 16, SIM_MOST_PARAMETERS = 64, SIM_CORES = 4, SIM_MEMORY = 1 << 30 };

/* CUDA and HIP give these the same numbers; each driver asserts that. */
enum {
    SIM_OK = 0,
    SIM_INVALID_VALUE = 1,
    SIM_OUT_OF_MEMORY = 2,
    SIM_NOT_INITIALIZED = 3,
    SIM_NO_DEVICE = 100,
    SIM_INVALID_DEVICE = 101,
    SIM_INVALID_IMAGE = 200,
    SIM_INVALID_CONTEXT = 201,
    SIM_NO_BINARY = 209,
    SIM_INVALID_HANDLE = 400,
    SIM_NOT_FOUND = 500,
    SIM_ILLEGAL_ADDRESS = 700,
};

struct sim_layout {
    unsigned count, sizes[SIM_MOST_PARAMETERS], max_threads;
    unsigned offsets[SIM_MOST_PARAMETERS]; /* all 0 if the image does not state them */
};

/* ---- Each driver defines these ---- */

extern const char sim_vendor[];        /* CUDA or HIP */
extern const char *const sim_hiders[]; /* the *_VISIBLE_DEVICES variables, ended by NULL */

/* Gives the image's length and the architecture that it is for, or why it does not load on `device`. */
int sim_examine(const void *image, const char *device, size_t *length, char target[64]);
bool sim_find_kernel(const void *image, const char *name, struct sim_layout *layout);
bool sim_has_global(const void *image, const char *name);

/* ---- ptx.c or twin.c ---- */

struct sim_code;
/* `twin` is a descriptor, or -1. Gives NULL if a twin is needed and there is none. */
struct sim_code *sim_code_load(const void *image, int twin);
void sim_code_unload(struct sim_code *code);
/* Gives the number of parameters, and the size and alignment of each. */
int sim_code_parameters(struct sim_code *code, const char *kernel, uint32_t layout[][2]);
uint64_t sim_code_global(struct sim_code *code, const char *name, size_t *size);
/* The shape is the grid, the block and the dynamic shared memory. Each allocation is a start and a size. */
void sim_code_run(struct sim_code *code, const char *kernel, const uint32_t shape[7], const void *arguments,
                  const uint64_t allocations[][2], size_t count);

/* ---- sim.c ---- */

extern int sim_device_count;
extern char sim_devices[SIM_MOST_DEVICES][64];

const char *sim_setting(const char *name);
void sim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *sim_error_name(int code);

/* What this thread's last failed call gave. HIP's callers must take it, or the program's own code would find it. */
extern _Thread_local int sim_last_error;
/* A test program may set it, to be called at the start of each entry point, with no lock held. */
extern __attribute__((visibility("default"))) void (*sim_on_entry)(const char *function);

/* Every entry point is `return SIM_CALL(expression)`: it takes the one lock, and may fail instead, as FAIL asks. */
int sim_enter(const char *function);
int sim_leave(int result);
#define SIM_CALL(work) sim_leave(sim_enter(__func__) ?: (int)(work))

int sim_init(unsigned flags);
/* Not initialised, or no such device. The calls below make this check too. */
int sim_check(int device);

int sim_allocate(int device, size_t size, uint64_t *address);
int sim_free(int device, uint64_t address);
int sim_create_stream(int device, void **stream);
int sim_wait(int device, void *stream, bool destroy);
int sim_copy(int device, uint64_t to, bool to_device, uint64_t from, bool from_device, size_t size, void *stream);
int sim_load(int device, const void *image, void **module);
int sim_unload(int device, void *module);
int sim_function(int device, void *module, const char *name, void **function);
int sim_global(int device, void *module, const char *name, uint64_t *address, size_t *size);
/* The dynamic shared memory that a function may have. */
int *sim_shared_limit(void *function);
int sim_max_threads(void *function);
int sim_launch(int device, void *function, const unsigned shape[6], unsigned shared, void *stream, void **arguments);

/* ---- elf.c ---- */

size_t sim_elf_length(const Elf64_Ehdr *elf);
const Elf64_Shdr *sim_elf_section(const Elf64_Ehdr *elf, const char *name);
const Elf64_Sym *sim_elf_symbol(const Elf64_Ehdr *elf, const char *table, const char *name);

#endif
