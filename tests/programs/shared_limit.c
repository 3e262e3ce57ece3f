/* Two threads launch one kernel, each with more dynamic shared memory than CUDA allows unasked. The one that wants less
 * is held up just before it sets the limit, so that it would lower what the other has raised. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "basic.h"

static pthread_t greedy;
static _Thread_local int is_greedy;
static sem_t raised, lowered;

static void launch(uint32_t shared_bytes) {
    int64_t n = 1;
    int one = 1, in = 1, out = 0;
    unibin_grid grid = {.grid = {1}, .block = {1}, .shared_bytes = shared_bytes};
    OK(unibin_launch_grid(0, K(add), &grid,
                          UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(one), UNIBIN_IN(&in, 1), UNIBIN_OUT(&out, 1))));
    EXPECT(out == 2);
}

static void *want_more(void *unused) {
    is_greedy = 1;
    launch(96 << 10);
    return unused;
}

static void on_entry(const char *function) {
    if (!is_greedy && !strcmp(function, "cuFuncSetAttribute")) {
        EXPECT(!pthread_create(&greedy, NULL, want_more, NULL));
        /* A loader that is right keeps the other thread waiting, so this times out. */
        sem_timedwait(&raised, &(struct timespec){.tv_sec = time(NULL) + 2});
    } else if (is_greedy && !strcmp(function, "cuLaunchKernel")) {
        sem_post(&raised);
        sem_wait(&lowered);
    } else if (!strcmp(function, "cuLaunchKernel")) {
        sem_post(&lowered);
    }
}

int main(void) {
    void (**hook)(const char *) = dlsym(dlopen(getenv("UNIBIN_CUDA_LIBRARY"), RTLD_NOW), "sim_on_entry");
    EXPECT(hook && !sem_init(&raised, 0, 0) && !sem_init(&lowered, 0, 0));
    *hook = on_entry;
    launch(64 << 10);
    return pthread_join(greedy, NULL) ?: PASSED;
}
