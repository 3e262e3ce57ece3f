/* A launch and copies on the first NVIDIA GPU, beside the same through the bare driver API. Uses basic.c's kernels. */
#include <cuda.h>
#include <dlfcn.h>

#include "basic.h"
#include "timing.h"

#define NAME_OF(function) #function
#define DRIVER(function, ...) \
    EXPECT(((__typeof__(function) *)dlsym(library, NAME_OF(function)))(__VA_ARGS__) == CUDA_SUCCESS)
#define BIND(variable, function) \
    __typeof__(function) *variable = (__typeof__(function) *)dlsym(library, NAME_OF(function))

static void show(const char *what, double ours, double bare) {
    printf("%-22s %9.2f us, bare driver %9.2f us, ratio %.3f\n", what, ours * 1e6, bare * 1e6, ours / bare);
}

int main(void) {
    static char host[64 << 20];
    int device;
    void *memory, *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library || unibin_find_device(UNIBIN_TYPE_NVIDIA, 0, &device))
        return puts("not measured: there is no NVIDIA GPU"), 0;
    OK(unibin_allocate(device, sizeof host, &memory));

    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUstream stream;
    DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
    DRIVER(cuCtxSetCurrent, context);
    DRIVER(cuModuleLoadData, &module,
           ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nothing() { ret; }");
    DRIVER(cuModuleGetFunction, &function, module, "nothing");
    DRIVER(cuStreamCreate, &stream, 0);
    BIND(launch, cuLaunchKernel);
    BIND(wait, cuStreamSynchronize);
    BIND(copy_in, cuMemcpyHtoDAsync);
    BIND(copy_out, cuMemcpyDtoHAsync);

    double ours, bare;
    TIME(ours, 1000, OK(unibin_launch(device, K(nothing), 1, NULL, 0)))
    TIME(bare, 1000, EXPECT(!launch(function, 1, 1, 1, 256, 1, 1, 0, stream, NULL, NULL) && !wait(stream)))
    show("launch and wait", ours, bare);
    for (size_t size = 4096; size <= sizeof host; size *= 16384) {
        int batch = size > 4096 ? 2 : 1000;
        TIME(ours, batch,
             OK(unibin_copy(device, memory, UNIBIN_HOST, host, size) ||
                unibin_copy(UNIBIN_HOST, host, device, memory, size)))
        TIME(bare, batch,
             EXPECT(!copy_in((CUdeviceptr)memory, host, size, stream) && !wait(stream) &&
                    !copy_out(host, (CUdeviceptr)memory, size, stream) && !wait(stream)))
        show(size > 4096 ? "64 MiB in and out" : "4 KiB in and out", ours, bare);
    }
}
