/* The interpreters of PTX and of AMD machine code, which are in tests/gpu. */
#ifndef GPU_H
#define GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gpu_code;

struct gpu_kernel {
    const uint32_t (*parameters)[2]; /* the offset and the size of each */
    uint32_t count, max_threads;
    bool uses_hostcall, declares_lds_size;
};

/* Device addresses that a kernel may touch, and where their bytes are. */
struct gpu_range {
    uint64_t start, size;
    char *bytes;
};

struct gpu_launch {
    uint32_t grid[3], block[3], shared_bytes, device;
    uint64_t seed, heap_bytes, stack_bytes;
};

struct gpu_outcome {
    const char *fault; /* or NULL */
    int code;          /* CUDA's for the fault; 0 if it is the simulator that cannot go on */
    uint64_t instructions;
};

/* Gives NULL, or what went wrong. */
const char *gpu_load(const void *image, size_t length, struct gpu_code **code);
void gpu_unload(struct gpu_code *code);
bool gpu_uses_heap(struct gpu_code *code);
/* Gives 0 if there is none. */
uint64_t gpu_global(struct gpu_code *code, const char *name, size_t *size);
bool gpu_kernel(struct gpu_code *code, const char *name, struct gpu_kernel *kernel);
struct gpu_outcome gpu_run(struct gpu_code *code, const char *kernel, const struct gpu_launch *launch,
                           const void *arguments, size_t size, const struct gpu_range *ranges, size_t count);

#endif
