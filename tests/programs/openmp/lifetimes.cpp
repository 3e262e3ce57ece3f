/* Constructs at the edges of a thread's, a library's or the program's life. */
#include <atomic>
#include <dlfcn.h>
#include <thread>
#include <unibin.h>
#include <unistd.h>

#include "check.h"

static int count[1];

/* Both are older than the driver's own exit handler. */
static struct Field {
    int *items = nullptr;
    ~Field() {
        if (!items) return;
        int *p = items;
#pragma omp target exit data map(from : p[0 : 1])
        printf("destructor %d ", *p);
    }
} field;

static void early_handler() {
    int x = 1;
#pragma omp target map(x)
    x += !omp_is_initial_device();
    printf("handler %d ", x);
}

static void at_exit() {
    atexit(early_handler);
    int *p = field.items = count;
#pragma omp target enter data map(to : p[0 : 1])
#pragma omp target
    p[0] = 7;
}

static void pending() {
    atexit([] { printf("%d", count[0]); });
    for (int pass = 0; pass < 200; pass++) {
#pragma omp target nowait map(count) depend(inout : count)
        count[0]++;
    }
}

static void inherited_device() {
    for (int device : {1, 0, 2}) {
        int seen = -1;
        EXPECT(unibin_set_default_device(device) == UNIBIN_OK);
#pragma omp target nowait map(seen)
        seen = omp_get_device_num();
#pragma omp taskwait
        EXPECT(seen == device);
    }
}

static void detached() {
    struct {
        int *items;
    } holder = {count};
    uintptr_t seen = 0;
#pragma omp target data map(to : holder)
    {
#pragma omp target map(holder.items[0 : 1])
        holder.items[0] = 3;
#pragma omp target map(seen)
        seen = (uintptr_t)holder.items;
    }
    EXPECT(count[0] == 3 && seen == (uintptr_t)count);
}

/* The thread that leaves last detaches the pointer, while the others' kernels may still be running. */
static void shared_pointer() {
    static struct {
        int *items;
    } holder = {count};
    auto read = [] {
        for (int round = 0; round < 150; round++) {
            int seen = 1;
#pragma omp target map(to : holder.items[0 : 1]) map(from : seen)
            seen = holder.items[0];
            EXPECT(seen == 0);
        }
    };
#pragma omp target data map(to : holder)
    {
        std::thread threads[] = {std::thread(read), std::thread(read), std::thread(read), std::thread(read)};
        for (auto &thread : threads) thread.join();
    }
}

static void unloading() {
    std::atomic<bool> has_finished{false};
    std::thread regions([&] {
        for (int x = 0; !has_finished;) {
#pragma omp target map(x)
            x++;
        }
    });
    for (int round = 0; round < atoi(getenv("ROUNDS")); round++) {
        void *plugin = dlopen("./plugin.so", RTLD_NOW);
        if (round % 2) EXPECT(((int (*)())dlsym(plugin, "next"))() == 6);
        dlclose(plugin);
    }
    has_finished = true;
    regions.join();
}

static void unloading_with_tasks() {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    ((void (*)(int *))dlsym(plugin, "start"))(count);
    dlclose(plugin);
#pragma omp taskwait
    EXPECT(count[0] == 50);
}

SCENES(SCENE(at_exit), SCENE(pending), SCENE(inherited_device), SCENE(detached), SCENE(shared_pointer),
       SCENE(unloading), SCENE(unloading_with_tasks))
