/* driver_rules SCENE: holds a simulated driver to the rules of a real one. It is linked with the driver, and has no
 * loader. With -DHIP it is for HIP. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HIP
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
typedef hipStream_t stream_t;
typedef hipEvent_t event_t;
typedef hipError_t result_t;
typedef void *address_t;
#define BOTH(name) hip##name
#define EITHER(cuda, hip) hip
#else
#include <cuda.h>
typedef CUstream stream_t;
typedef CUevent event_t;
typedef CUresult result_t;
typedef CUdeviceptr address_t;
#define BOTH(name) cu##name
#define EITHER(cuda, hip) cuda
#endif

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(2)))
#define OK(call) EXPECT((call) == 0)

uint64_t sim_counter(const char *name);

enum { BLOCKING, NON_BLOCKING, NOT_READY = 600, CHUNK = 1 << 20 };

static void use(int device) {
    EITHER(CUcontext context;
           OK(cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context)), OK(hipSetDevice(device)));
}

static stream_t new_stream(unsigned flags) {
    stream_t stream;
    OK(EITHER(cuStreamCreate, hipStreamCreateWithFlags)(&stream, flags));
    return stream;
}

static event_t new_event(void) {
    event_t event;
    OK(EITHER(cuEventCreate, hipEventCreateWithFlags)(&event, 0));
    return event;
}

static address_t on_device(size_t size) {
    address_t address;
    OK(EITHER(cuMemAlloc, hipMalloc)(&address, size));
    return address;
}

static char *pinned(size_t size) {
    void *start;
    OK(EITHER(cuMemHostAlloc, hipHostMalloc)(&start, size, 0));
    return memset(start, 0, size);
}

static void set(address_t byte, int value, stream_t stream) {
    OK(BOTH(MemsetD8Async)(byte, (unsigned char)value, 1, stream));
}

/* Prints what a copy on `reader` finds after 1 was set on `writer`. With `event`, it is told to wait. */
static void race(stream_t writer, stream_t reader, event_t event) {
    address_t byte = on_device(1);
    char *seen = pinned(1);
    set(byte, 1, writer);
    if (event) OK(BOTH(EventRecord)(event, writer) || BOTH(StreamWaitEvent)(reader, event, 0));
    /* Recording again leaves the wait as it is. */
    if (event) OK(BOTH(EventRecord)(event, new_stream(NON_BLOCKING)));
    OK(BOTH(MemcpyDtoHAsync)(seen, byte, 1, reader));
    EXPECT(*seen == 0);
    OK(BOTH(StreamSynchronize)(reader));
    printf("%d", *seen == 1);
}

static void order(void) {
    race(new_stream(BLOCKING), new_stream(BLOCKING), NULL);
    race(NULL, new_stream(NON_BLOCKING), NULL);
    race(new_stream(NON_BLOCKING), new_stream(NON_BLOCKING), new_event());
    race(NULL, new_stream(BLOCKING), NULL);
    race(new_stream(BLOCKING), NULL, NULL);
    OK(BOTH(EventQuery)(new_event()));
}

static atomic_int called;

static void note(stream_t stream, result_t result, void *seen) {
    (void)stream;
    called = 1 + (int)result + *(char *)seen;
}

static void callback(void) {
    stream_t stream = new_stream(NON_BLOCKING);
    address_t byte = on_device(1);
    char *seen = pinned(1);
    set(byte, 6, stream);
    OK(BOTH(MemcpyDtoHAsync)(seen, byte, 1, stream));
    EXPECT((int)BOTH(StreamQuery)(stream) == NOT_READY);
    OK(BOTH(StreamAddCallback)(stream, note, seen, 0));
    while (!called) continue;
    EXPECT(called == 7 && sim_counter("waits") == 0);
}

/* Gives the time that 16 chunks take to go in and out again, in hundredths of the time of the busier engine. */
static uint64_t round_trips(char *host, int count) {
    stream_t streams[] = {new_stream(NON_BLOCKING), new_stream(NON_BLOCKING), new_stream(NON_BLOCKING)};
    address_t device = on_device(16 * CHUNK);
    uint64_t start = sim_counter("clock"), busy = sim_counter("to_device");
    for (int i = 0; i < 16; i++) {
        address_t chunk = (address_t)((char *)device + i * CHUNK);
        OK(BOTH(MemcpyHtoDAsync)(chunk, host + i * CHUNK, CHUNK, streams[i % count]));
        OK(BOTH(MemcpyDtoHAsync)(host + i * CHUNK, chunk, CHUNK, streams[i % count]));
    }
    for (int i = 0; i < count; i++) OK(BOTH(StreamSynchronize)(streams[i]));
    return 100 * (sim_counter("clock") - start) / (sim_counter("to_device") - busy);
}

static void overlap(void) {
    EXPECT(round_trips(pinned(16 * CHUNK), 3) < 110 && sim_counter("stalls") == 0 && sim_counter("waits") == 3);
    EXPECT(round_trips(pinned(16 * CHUNK), 1) >= 200);
    EXPECT(round_trips(calloc(16, CHUNK), 3) >= 200 && sim_counter("stalls") == 32);
}

static void pool(void) {
    stream_t stream = new_stream(NON_BLOCKING);
    for (int round = 0; round < 3; round++) {
        address_t address;
        OK(EITHER(cuMemAllocAsync, hipMallocAsync)(&address, 64, stream));
        set(address, 1, stream);
        OK(EITHER(cuMemFreeAsync, hipFreeAsync)(address, stream));
        if (round == 1) OK(BOTH(StreamSynchronize)(stream));
    }
    EXPECT(sim_counter("allocated") == 2);
}

static void host_reads_device(void) { printf("%d", *(volatile char *)on_device(1)); }

/* The rest break a rule, which the log must name. */

static void foreign_event(void) {
    event_t event = new_event();
    use(1);
    BOTH(EventRecord)(event, new_stream(BLOCKING));
}

static void call_driver(stream_t stream, result_t result, void *unused) {
    (void)result, (void)unused, BOTH(StreamQuery)(stream);
}

static void call_in_callback(void) {
    stream_t stream = new_stream(BLOCKING);
    OK(BOTH(StreamAddCallback)(stream, call_driver, NULL, 0) || BOTH(StreamSynchronize)(stream));
}

static void early_unload(void) {
    static char image[1 << 16];
    EITHER(CUmodule, hipModule_t) module;
    EITHER(CUfunction, hipFunction_t) function;
    address_t out = on_device(4);
    EXPECT(fread(image, 1, sizeof image - 1, stdin) > 0);
    OK(BOTH(ModuleLoadData)(&module, image) || BOTH(ModuleGetFunction)(&function, module, "k"));
    OK(EITHER(cuLaunchKernel, hipModuleLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out, &out},
                                                     NULL));
    BOTH(ModuleUnload)(module);
}

static void late(void) { printf("%d", (int)BOTH(StreamSynchronize)(NULL)); }

int main(int argc, char **argv) {
#define SCENE(name) \
    if (!strcmp(argv[argc - 1], #name)) return name(), 42
    if (!strcmp(argv[argc - 1], "late")) return atexit(late), OK(BOTH(Init)(0)), use(0), 42;
    OK(BOTH(Init)(0));
    use(0);
    SCENE(order);
    SCENE(callback);
    SCENE(overlap);
    SCENE(pool);
    SCENE(host_reads_device);
    SCENE(foreign_event);
    SCENE(call_in_callback);
    SCENE(early_unload);
}
