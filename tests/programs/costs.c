/* What work costs on a simulated GPU, which is the default device. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

#include "basic.h"
#include "simulated.h"

static unibin_status queue_add(int queue, unibin_arg items, int64_t n) {
    int amount = 1;
    return unibin_acc_parallel(D, queue, K(add), &(unibin_acc_clauses){.num_gangs = 1},
                               UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(amount), items, items));
}

static void long_queue(void) {
    int items[4] = {0};
    struct stat threads;
    OK(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(items, 4))));
    OK(queue_add(1, UNIBIN_PRESENT(items, 4), 4) || unibin_acc_wait(1));
    struct cost start = cost_so_far();
    for (int i = 0; i < 100; i++) OK(queue_add(1, UNIBIN_PRESENT(items, 4), 4));
    struct cost queued = cost_since(start);
    /* The folder has two links, and one more for each thread. */
    EXPECT(queued.waits + queued.stalls == 0 && !stat("/proc/self/task", &threads) && threads.st_nlink == 3);
    OK(unibin_acc_wait(1));
    struct cost all = cost_since(start);
    EXPECT(all.waits == 1 && all.stalls == 0 && all.allocations == 0);
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(items, 4))));
    EXPECT(items[3] == 101);
}

/* Prints its time as a multiple of the busiest engine's. A kernel takes as long as a chunk's copy. */
static void chunks(void) {
    enum { CHUNKS = 16, CHUNK = 1 << 20 };
    const char *engines[] = {"to_device", "compute", "to_host"};
    int *items;
    uint64_t before[3], busiest = 0;
    struct cost start;
    OK(unibin_allocate_pinned(D, CHUNKS * CHUNK * sizeof *items, (void **)&items));
    memset(items, 0, CHUNKS * CHUNK * sizeof *items);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < 3; i++) before[i] = counter(engines[i]);
        start = cost_so_far();
        for (int i = 0; i < CHUNKS; i++) OK(queue_add(i % 3, UNIBIN_INOUT(items + i * CHUNK, CHUNK), 8));
        EXPECT(!pass || cost_since(start).waits + cost_since(start).stalls == 0);
        OK(unibin_acc_wait_all());
    }
    for (int i = 0; i < 3; i++)
        busiest = counter(engines[i]) - before[i] > busiest ? counter(engines[i]) - before[i] : busiest;
    printf("%.3f", (double)cost_since(start).clock / (double)busiest);
    for (int i = 0; i < CHUNKS; i++) EXPECT(items[i * CHUNK + 7] == 2 && items[i * CHUNK + 8] == 0);
    OK(unibin_free(D, items));
}

/* A queue holds up the host no more for ordinary memory than for pinned. */
static void pageable(void) {
    enum { N = 1300000 };
    static int items[N];
    items[N - 1] = 5;
    for (int i = 0; i < 3; i++) OK(queue_add(1, UNIBIN_INOUT(items, N), 8));
    struct cost start = cost_so_far();
    OK(queue_add(1, UNIBIN_INOUT(items, N), 8));
    EXPECT(cost_since(start).waits + cost_since(start).stalls == 0);
    OK(unibin_acc_wait(1));
    EXPECT(items[7] == 4 && items[N - 1] == 5);
}

static sem_t is_inside, may_go_on;
static _Thread_local const char *stop_at;

static void stop_there(const char *function) {
    if (!stop_at || !strstr(function, stop_at)) return;
    stop_at = NULL;
    sem_post(&is_inside), sem_wait(&may_go_on);
}

static void *stopping_launch(void *function) {
    int items[4] = {0};
    stop_at = function;
    OK(add(D, items, 4, 1));
    EXPECT(items[3] == 1 && !stop_at);
    return NULL;
}

/* Wherever one thread is in its launch, another gets through the whole of its own. */
static void two_threads(void) {
    char *stops[] = {"HtoD", "LaunchKernel", "DtoH", "Synchronize"};
    int items[4] = {0};
    OK(add(D, items, 4, 1));
    on_each_call(stop_there);
    for (int i = 0; i < 4; i++) {
        pthread_t other;
        EXPECT(!pthread_create(&other, NULL, stopping_launch, stops[i]) && !sem_wait(&is_inside));
        OK(add(D, items, 4, 1));
        EXPECT(!sem_post(&may_go_on) && !pthread_join(other, NULL) && items[3] == i + 2);
    }
}

static int sleeps;

static void slow_waits(const char *function) {
    if (strstr(function, "Synchronize")) usleep(3000);
    sleeps += strstr(function, "EventSynchronize") != NULL;
}

static void long_waits_sleep(void) {
    on_each_call(slow_waits);
    for (int i = 0; i < 3; i++) OK(UNIBIN_LAUNCH(nothing, 1, ));
    EXPECT(sleeps == 3);
}

/* The device has 1 MiB. Prints how many allocations ten launches make. */
static void pool(void) {
    static char bytes[1 << 20];
    int items[4] = {0};
    void *all;
    OK(add(D, items, 4, 1));
    struct cost start = cost_so_far();
    for (int i = 0; i < 10; i++) OK(add(D, items, 4, 1));
    printf("%lu", cost_since(start).allocations);
    for (int queue = SYNC; queue <= 1; queue += 3) {
        for (size_t size = 50000; size < sizeof bytes; size += 50001)
            OK(queue_add(queue, UNIBIN_ALLOC(bytes, size), 0));
        OK(queue_add(queue, UNIBIN_ALLOC(bytes, 9999), 0));
        OK(unibin_allocate(D, sizeof bytes, &all) || unibin_free(D, all));
    }
    OK(unibin_acc_wait_all());
}

/* What the pool keeps is in nobody's way. */
static void released(void) {
    int (*allocate)(void **, size_t) = in_driver("cuMemAlloc_v2") ?: in_driver("hipMalloc");
    int items[4] = {0};
    void *all;
    OK(add(D, items, 4, 1));
    EXPECT(allocate(&all, 1 << 20));
    if (in_driver("hipGetLastError")) ((int (*)(void))in_driver("hipGetLastError"))();
    OK(unibin_trim_pool(D));
    EXPECT(!allocate(&all, 1 << 20));
}

/* A program that has chosen its own GPU keeps it. */
static void own_context(void) {
    int items[4] = {0}, current;
    OK(add(0, items, 4, 1) || add(1, items, 4, 1));
    EXPECT(!((int (*)(int *))(in_driver("cuCtxGetDevice") ?: in_driver("hipGetDevice")))(&current) && current == 0);
}

static void managed(void) {
    int *items, amount = 2;
    int64_t n = 3;
    OK(unibin_allocate_managed(D, 3 * sizeof *items, (void **)&items));
    items[2] = 40;
    OK(UNIBIN_LAUNCH(add, 3, UNIBIN_VALUE(n), UNIBIN_VALUE(amount), UNIBIN_DEVICE_POINTER(items),
                     UNIBIN_DEVICE_POINTER(items)));
    EXPECT(items[2] == 42);
    OK(unibin_free(D, items));
}

static void peers(void) {
    void *memory[2];
    int value = 7, seen = 0;
    OK(unibin_allocate(0, 4, memory) || unibin_allocate(1, 4, memory + 1));
    OK(unibin_copy(0, memory[0], UNIBIN_HOST, &value, 4));
    for (int i = 0; i < 2; i++) OK(unibin_copy(1, memory[1], 0, memory[0], 4));
    OK(unibin_copy(UNIBIN_HOST, &seen, 1, memory[1], 4) || unibin_free(0, memory[0]) || unibin_free(1, memory[1]));
    EXPECT(seen == 7);
}

/* The program's own call on a queue's stream stands in for a vendor's library. */
static void own_work(void) {
    int (*fill)(void *, unsigned char, size_t, void *) = in_driver("cuMemsetD8Async") ?: in_driver("hipMemsetD8Async");
    int items[2] = {0};
    void *stream, *mapped;
    unibin_native_device native;
    OK(unibin_get_native_device(1, &native) || unibin_set_default_device(1));
    EXPECT(native.device == 1 && !native.context == !in_driver("cuInit"));
    REFUSED(unibin_get_native_device(UNIBIN_HOST, &native), ARGUMENT, "not a GPU");
    if (!native.context) ((int (*)(int))in_driver("hipSetDevice"))(native.device);
    OK(unibin_acc_get_stream(D, 5, &stream) || unibin_acc_enter_data(D, 5, UNIBIN_ARGS(UNIBIN_IN(items, 2))));
    OK(unibin_get_device_pointer(D, items, sizeof items, &mapped));
    for (int round = 1; round < 20; round++) {
        EXPECT(!fill(mapped, (unsigned char)round, 1, stream));
        OK(round % 2 ? unibin_acc_wait_all_async(6) : unibin_acc_wait(5));
        OK(queue_add(6, UNIBIN_PRESENT(items, 2), 2) || unibin_acc_update(D, 6, UNIBIN_ARGS(UNIBIN_OUT(items, 2))));
        OK(unibin_acc_wait(6));
        EXPECT(items[0] == round + 1);
    }
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_ALLOC(items, 2))));
}

int main(int argc, char **argv) {
    alarm(120);
    SCENE(long_queue);
    SCENE(chunks);
    SCENE(pageable);
    SCENE(two_threads);
    SCENE(long_waits_sleep);
    SCENE(pool);
    SCENE(released);
    SCENE(own_context);
    SCENE(managed);
    SCENE(peers);
    SCENE(own_work);
}
