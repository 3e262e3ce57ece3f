/* What the loader's own threads are like, and what happens when the host has no room for more work. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "basic.h"

static unibin_status on_queue(void (*function)(int64_t)) {
    return unibin_acc_parallel(UNIBIN_HOST, 1, K(call), &(unibin_acc_clauses){.num_gangs = 1},
                               UNIBIN_ARGS(UNIBIN_VALUE(function)));
}

static unibin_status wait_for_queue(void) { return unibin_acc_wait_queues(UNIBIN_HOST, SYNC, NULL, 0); }

static void print_stack(int64_t team) {
    pthread_attr_t attributes;
    size_t size;
    EXPECT(!team && !pthread_getattr_np(pthread_self(), &attributes) && !pthread_attr_getstacksize(&attributes, &size));
    printf("%zu", size >> 20);
}

static void stack(void) { OK(on_queue(print_stack) || wait_for_queue()); }

static void idle(int64_t team) { (void)team; }

/* The signal would end the process if any thread took it. */
static void signals(void) {
    sigset_t set;
    int taken;
    OK(UNIBIN_LAUNCH(nothing, 0, ) || on_queue(idle) || wait_for_queue());
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    EXPECT(!pthread_sigmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGUSR1));
    EXPECT(!sigwait(&set, &taken) && taken == SIGUSR1);
}

static void pass(void) { _exit(PASSED); }

static void main_leaves(void) {
    atexit(pass);
    OK(UNIBIN_LAUNCH(nothing, 0, ) || on_queue(idle));
    pthread_exit(NULL);
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static void wait_at_gate(int64_t team) { EXPECT(!team && !pthread_mutex_lock(&gate) && !pthread_mutex_unlock(&gate)); }

static unibin_status as_task(void (*function)(int64_t)) {
    unibin_omp_depend depend = {&gate, UNIBIN_DEPEND_INOUT};
    unibin_omp_clauses clauses = {.num_teams = 1, .nowait = 1, .depend = &depend, .num_depend = 1};
    return unibin_omp_target(UNIBIN_HOST, K(call), &clauses, UNIBIN_ARGS(UNIBIN_VALUE(function)));
}

static void flood(unibin_status (*submit)(void (*)(int64_t))) {
    unibin_status status;
    pthread_mutex_lock(&gate);
    OK(submit(wait_at_gate));
    EXPECT(!setrlimit(RLIMIT_DATA, &(struct rlimit){48 << 20, RLIM_INFINITY}));
    while ((status = submit(idle)) == UNIBIN_OK) {
    }
    REFUSED(status, OUT_OF_MEMORY, "no memory to queue");
    pthread_mutex_unlock(&gate);
    OK(wait_for_queue() || unibin_omp_taskwait() || submit(idle));
}

static void flood_of_launches(void) { flood(on_queue); }
static void flood_of_tasks(void) { flood(as_task); }

int main(int argc, char **argv) {
    alarm(60);
    SCENE(stack);
    SCENE(signals);
    SCENE(main_leaves);
    SCENE(flood_of_launches);
    SCENE(flood_of_tasks);
}
