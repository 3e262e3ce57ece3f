/* Threads, forks, exits and failing drivers. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "basic.h"

static int shared[64];

static void *hammer(void *argument) {
    int devices = unibin_omp_get_num_devices() + 1, own[64] = {0}, one = 1;
    int64_t n = 64;
    for (int round = 0; round < 60; round++) {
        int device = (round + (int)(intptr_t)argument) % devices, out[64];
        OK(add(device, own, n, 1));
        /* All threads map and unmap this one array, and none may find it present before it has arrived. */
        OK(unibin_omp_target(
            device, K(add), &(unibin_omp_clauses){.nowait = round % 2},
            UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(one), UNIBIN_IN(shared, n), UNIBIN_OUT(out, n))));
        OK(unibin_omp_taskwait());
        EXPECT(own[63] == round + 1 && out[63] == 10);
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[6];
    shared[63] = 9;
    for (intptr_t i = 0; i < 6; i++) EXPECT(!pthread_create(&all[i], NULL, hammer, (void *)i));
    for (int i = 0; i < 6; i++) pthread_join(all[i], NULL);
}

static atomic_int arrived;
static int expected_threads;

static unibin_status on_host(void (*function)(int64_t), uint32_t teams, int nowait) {
    unibin_omp_clauses clauses = {.num_teams = teams, .nowait = nowait};
    return unibin_omp_target(UNIBIN_HOST, K(call), &clauses, UNIBIN_ARGS(UNIBIN_VALUE(function)));
}

/* Returns only if that many teams are running at once. */
static void meet(int64_t team) {
    (void)team;
    for (arrived++; arrived < expected_threads;) sched_yield();
}

static void width(void) {
    int facts[4];
    OK(UNIBIN_LAUNCH(describe, 0, UNIBIN_OUT(facts, 4)));
    expected_threads = facts[3];
    uintptr_t function = (uintptr_t)meet;
    OK(UNIBIN_LAUNCH(call, 0, UNIBIN_VALUE(function)));
    printf("%d\n", facts[3]);
}

static void innermost(int64_t team) { arrived += (int)team; }
static void middle(int64_t team) { OK(on_host(innermost, 4 + (uint32_t)team, 0)); }
static void outermost(int64_t team) { OK(on_host(middle, 2, team % 2) || unibin_omp_taskwait()); }

static void nested(void) {
    OK(on_host(outermost, 8, 0));
    EXPECT(arrived == 8 * (6 + 10));
}

static void parent(int64_t team) {
    meet(team);
    OK(on_host(innermost, 1, 1) || unibin_omp_taskwait());
}

/* Every worker that the scheduler would start by itself is waiting for a task. */
static void nested_tasks(void) {
    expected_threads = 64;
    for (int i = 0; i < 70; i++) OK(on_host(parent, 1, 1));
    OK(unibin_omp_taskwait());
    EXPECT(arrived == 70);
}

static void *wait_for_queue(void *status) { return *(unibin_status *)status = unibin_acc_wait(1), NULL; }

/* A queued launch gets its memory, or fails to, only when it runs. Each thread that it concerns hears of that. */
static void queue_errors(void) {
    pthread_t other;
    unibin_status status;
    OK(unibin_acc_parallel(D, 1, K(describe), NULL, UNIBIN_ARGS(UNIBIN_ALLOC(shared, 1ull << 50))));
    EXPECT(!pthread_create(&other, NULL, wait_for_queue, &status) && !pthread_join(other, NULL));
    EXPECT(status == UNIBIN_ERROR_OUT_OF_MEMORY);
    REFUSED(unibin_acc_wait_all(), OUT_OF_MEMORY, "kernel `describe`");
    OK(unibin_acc_wait(1));
}

static int in_child(int device) {
    int items[100] = {0}, status;
    if (fork() == 0) {
        alarm(60);
        unibin_status result = add(device, items, 100, 1) ?: on_host(innermost, 2, 1) ?: unibin_omp_taskwait();
        _exit(result ? (int)result : items[99] == 1 ? PASSED : 100);
    }
    EXPECT(wait(&status) > 0 && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* Device 0 is a GPU. */
static void forks(void) {
    int items[100] = {0};
    EXPECT(in_child(0) == PASSED);
    OK(add(0, items, 100, 1) || add(UNIBIN_HOST, items, 100, 1) || on_host(innermost, 2, 1) || unibin_omp_taskwait());
    EXPECT(in_child(0) == UNIBIN_ERROR_FORKED && in_child(UNIBIN_HOST) == PASSED && in_child(D) == PASSED);
    arrived = 0;
    expected_threads = 2;
    OK(on_host(meet, 1, 1));
    EXPECT(in_child(UNIBIN_HOST) == UNIBIN_ERROR_FORKED);
    arrived++;
    OK(unibin_omp_taskwait() || add(0, items, 100, 1));
    EXPECT(items[99] == 3);
}

static int64_t in_flight[50];

static void check_in_flight(void) {
    for (int i = 0; i < 50; i++)
        if (in_flight[i] != 7) _exit(3);
    int last = 1;
    if (add(D, &last, 1, 1) || last != 2) _exit(4);
}

static void exit_early(void) {
    int digit = 7;
    OK(unibin_init());
    atexit(check_in_flight);
    for (int i = 0; i < 50; i++)
        OK(unibin_acc_parallel(D, i % 5, K(append), NULL,
                               UNIBIN_ARGS(UNIBIN_INOUT(in_flight + i, 1), UNIBIN_VALUE(digit))));
}

/* Uses every driver function. Gives how many calls failed; whatever succeeded was right. */
static int exercise(int device) {
    int items[4] = {1, 2, 3, 4}, failures = 0, digit = 3;
    int64_t number = 1;
    void *memory = NULL, *stream = NULL;
#define TRY(call)                                                                                           \
    ((call) == UNIBIN_OK ||                                                                                 \
     (EXPECT(strstr(unibin_last_error(), "(999)") || strstr(unibin_last_error(), "unknown error (12345)")), \
      failures++, 0))
    if (TRY(add(device, items, 4, 1))) EXPECT(items[3] == 5);
    if (TRY(unibin_acc_parallel(device, 1, K(append), NULL,
                                UNIBIN_ARGS(UNIBIN_INOUT(&number, 1), UNIBIN_VALUE(digit)))))
        if (TRY(unibin_acc_wait_queues(device, SYNC, NULL, 0))) EXPECT(number == 13);
    if (TRY(unibin_read_global(device, "totals", 0, &number, 8))) EXPECT(number == 7);
    if (TRY(unibin_allocate(device, 8, &memory))) {
        (void)TRY(unibin_copy(device, memory, device, (char *)memory + 4, 4));
        (void)TRY(unibin_free(device, memory));
    }
    if (TRY(unibin_stream_create(device, &stream))) {
        (void)TRY(unibin_launch_grid(device, K(nothing), &(unibin_grid){{1}, {1}, 60 << 10, stream, {0}}, NULL, 0));
        (void)TRY(unibin_stream_wait(device, stream));
        (void)TRY(unibin_stream_destroy(device, stream));
    }
    if (device < unibin_omp_get_num_devices())
        EXPECT(!unibin_omp_target_is_present(items, device) && !unibin_omp_target_is_present(&number, device));
    return failures;
}

/* One driver call fails, somewhere, and at most one call of ours fails with it. */
static void faults(void) {
    int devices = unibin_omp_get_num_devices(), failures = 0;
    for (int device = 0; device <= devices; device++) failures += exercise(device);
    printf("%d devices, %d failures\n", devices, failures);
    EXPECT(failures <= 1);
    FILE *log = fopen(getenv("SIM_LOG"), "a");
    fputs("main has ended\n", log), fclose(log);
}

int main(int argc, char **argv) {
    alarm(120);
    SCENE(threads);
    SCENE(width);
    SCENE(nested);
    SCENE(nested_tasks);
    SCENE(queue_errors);
    SCENE(forks);
    SCENE(exit_early);
    SCENE(faults);
}
