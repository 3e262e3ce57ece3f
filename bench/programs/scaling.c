/* scaling SCENE COUNT: prints the seconds that some bookkeeping takes for COUNT things, and then COUNT. */
#include <pthread.h>
#include <string.h>
#include <unibin/acc.h>
#include <unibin/omp.h>

#include "timing.h"

UNIBIN_DECLARE_KERNEL(call);

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

/* Nothing runs until all has been submitted, so that the lists grow to their full length. */
static void pass_gate(int64_t team) { (void)team, pthread_mutex_lock(&gate), pthread_mutex_unlock(&gate); }
static void (*const function)(int64_t) = pass_gate;

static void task(uint32_t kind) {
    unibin_omp_depend depend = {&gate, kind};
    unibin_omp_clauses clauses = {.num_teams = 1, .nowait = 1, .depend = &depend, .num_depend = 1};
    UNIBIN_CHECK(
        unibin_omp_target(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(call), &clauses, UNIBIN_ARGS(UNIBIN_VALUE(function))));
}

static void on_queue(int queue) {
    UNIBIN_CHECK(unibin_acc_parallel(UNIBIN_DEFAULT, queue, UNIBIN_KERNEL_OF(call),
                                     &(unibin_acc_clauses){.num_gangs = 1}, UNIBIN_ARGS(UNIBIN_VALUE(function))));
}

static void fan_out(int count) {
    task(UNIBIN_DEPEND_OUT);
    for (int i = 0; i < count; i++) task(UNIBIN_DEPEND_IN);
    task(UNIBIN_DEPEND_OUT);
}

static void chain(int count) {
    for (int i = 0; i < count; i++) on_queue(i), UNIBIN_CHECK(unibin_acc_wait_async(i, i + 1));
}

static void wait_all(int count) {
    for (int i = 0; i < count; i++) on_queue(i), UNIBIN_CHECK(unibin_acc_wait_all_async(i + 1));
}

static void host_pointers(int count) {
    int64_t *items = calloc((size_t)count, sizeof *items);
    for (int i = 0; i < count; i++) UNIBIN_CHECK(unibin_map(UNIBIN_DEFAULT, UNIBIN_ARGS(UNIBIN_IN(items + i, 1))));
    for (int i = 0; i < count; i++)
        if (unibin_acc_hostptr(unibin_acc_deviceptr(items + i)) != items + i) abort();
}

/* Each of the kernels kq1000 and up is a module of its own. */
static void modules(int count) {
    for (int i = 0, value; i < count; i++) {
        char name[16];
        const unibin_kernel *kernel;
        snprintf(name, sizeof name, "kq%d", 1000 + i);
        UNIBIN_CHECK(unibin_find_kernel(name, &kernel));
        UNIBIN_CHECK(unibin_launch(UNIBIN_DEFAULT, kernel, 1, UNIBIN_ARGS(UNIBIN_OUT(&value, 1), UNIBIN_VALUE(i))));
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    on_queue(0);
    UNIBIN_CHECK(unibin_acc_wait_all());
    double start = now();
    pthread_mutex_lock(&gate);
#define SCENE(name) \
    if (!strcmp(argv[1], #name)) name(atoi(argv[2]))
    SCENE(fan_out);
    SCENE(chain);
    SCENE(wait_all);
    SCENE(host_pointers);
    SCENE(modules);
    pthread_mutex_unlock(&gate);
    UNIBIN_CHECK(unibin_omp_taskwait());
    UNIBIN_CHECK(unibin_acc_wait_all());
    printf("%g %s", now() - start, argv[2]);
}
