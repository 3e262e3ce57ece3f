/* LLVM's extensions for device memory. libomp looks the allocators up by name, for omp_alloc. */
#include <unistd.h>

#include "interface.h"

#define EXPORTED __attribute__((visibility("default")))

void *omp_target_alloc(size_t size, int device);
void omp_target_free(void *memory, int device);

/* Memory that both the host and the device can reach. */
static void *reachable(const char *routine, size_t size, int device) {
    unibin_device_info info;
    unibin_llvm_require(unibin_get_device_info(device, &info));
    if (info.type == UNIBIN_TYPE_HOST || info.type == UNIBIN_TYPE_CPU) return omp_target_alloc(size, device);
    fflush(NULL);
    fprintf(stderr, "unibin: error: %s is not supported on device %d\nhelp: map the data instead\n", routine, device);
    _exit(EXIT_FAILURE);
}

EXPORTED void *llvm_omp_target_alloc_device(size_t size, int device) { return omp_target_alloc(size, device); }
EXPORTED void *llvm_omp_target_alloc_host(size_t size, int device) { return reachable(__func__, size, device); }
EXPORTED void *llvm_omp_target_alloc_shared(size_t size, int device) { return reachable(__func__, size, device); }
EXPORTED void llvm_omp_target_free_device(void *memory, int device) { omp_target_free(memory, device); }
EXPORTED void llvm_omp_target_free_host(void *memory, int device) { omp_target_free(memory, device); }
EXPORTED void llvm_omp_target_free_shared(void *memory, int device) { omp_target_free(memory, device); }

/* Only a GPU has any. */
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }
