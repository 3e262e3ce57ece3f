/* LLVM's extensions for device memory. libomp looks the allocators up by name, for omp_alloc. */
#include "interface.h"

#define EXPORTED __attribute__((visibility("default")))

void *omp_target_alloc(size_t size, int device);
void omp_target_free(void *memory, int device);

/* Gives NULL if there is no such device, or no room. */
static void *allocate(__typeof__(unibin_allocate) *how, size_t size, int number) {
    int device;
    void *memory = NULL;
    if (unibin_llvm_find_device(number, &device) != UNIBIN_OK) return NULL;
    unibin_status status = how(device, size, &memory);
    if (status != UNIBIN_ERROR_OUT_OF_MEMORY) unibin_llvm_require(status);
    return memory;
}

EXPORTED void *llvm_omp_target_alloc_device(size_t size, int device) { return omp_target_alloc(size, device); }
EXPORTED void *llvm_omp_target_alloc_host(size_t size, int device) {
    return allocate(unibin_allocate_pinned, size, device);
}
EXPORTED void *llvm_omp_target_alloc_shared(size_t size, int device) {
    return allocate(unibin_allocate_managed, size, device);
}
EXPORTED void llvm_omp_target_free_device(void *memory, int device) { omp_target_free(memory, device); }
EXPORTED void llvm_omp_target_free_host(void *memory, int device) { omp_target_free(memory, device); }
EXPORTED void llvm_omp_target_free_shared(void *memory, int device) { omp_target_free(memory, device); }

/* Only a GPU has any. */
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }
