/* Computing by executing PTX, with tests/ptx. The simulated CUDA driver does so. A cubin's twin is the PTX that it was
 * assembled from. A fault ends the process with status 70. SIM_CUDA_SEED changes the order in which threads run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

/* Those that give text give NULL, or what went wrong. */
const char *ptx_load(const char *text, struct sim_code **module);
void ptx_unload(struct sim_code *module);
uint64_t ptx_global(struct sim_code *module, const char *name, size_t *size);
int ptx_parameters(struct sim_code *module, const char *kernel, uint32_t layout[][2]);
const char *ptx_launch(struct sim_code *module, const char *kernel, const uint32_t shape[7], const void *arguments,
                       const uint64_t allocations[][2], size_t count, uint64_t seed);

static void stop_on(const char *fault) {
    if (fault) fprintf(stderr, "simulated GPU: %s\n", fault), _exit(70);
}

struct sim_code *sim_code_load(const void *image, int twin) {
    struct sim_code *code;
    char *text = NULL;
    if (!strncmp(image, ELFMAG, SELFMAG)) {
        off_t size = lseek(twin, 0, SEEK_END);
        if (size < 0) return NULL;
        if (pread(twin, text = calloc((size_t)size + 1, 1), (size_t)size, 0) != size) abort();
    }
    stop_on(ptx_load(text ? text : image, &code));
    free(text);
    return code;
}

void sim_code_unload(struct sim_code *code) { ptx_unload(code); }
int sim_code_parameters(struct sim_code *code, const char *kernel, uint32_t layout[][2]) {
    return ptx_parameters(code, kernel, layout);
}
uint64_t sim_code_global(struct sim_code *code, const char *name, size_t *size) { return ptx_global(code, name, size); }

void sim_code_run(struct sim_code *code, const char *kernel, const uint32_t shape[7], const void *arguments,
                  const uint64_t allocations[][2], size_t count) {
    static uint64_t launches;
    stop_on(ptx_launch(code, kernel, shape, arguments, allocations, count,
                       ((uint64_t)atoi(sim_setting("SEED")) << 32) + launches++));
}
