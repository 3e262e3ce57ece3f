/* shuffle SEED: random constructs on four queues and none, on the default device. Each array is handed from queue to
 * queue by a wait, so the program has one right answer, which a plain array keeps. */
#include "basic.h"

enum { ARRAYS = 6, N = 40, STEPS = 300 };

static int arrays[ARRAYS][N], expected[ARRAYS], owner[ARRAYS], references[ARRAYS];
/* Each has the value that it should hold at its end. */
static int copied[STEPS / 4][N + 1], copies;

static void hand_over(int array, int queue) {
    if (owner[array] != SYNC && owner[array] != queue)
        OK(rand() % 4 ? unibin_acc_wait_async(owner[array], queue) : unibin_acc_wait_all_async(queue));
    owner[array] = queue;
}

static void step(int array, int queue) {
    int *items = arrays[array], amount = rand() % 100, idle;
    int64_t n = N;
    hand_over(array, queue);
    switch (rand() % 8) {
    case 0: references[array]++, OK(unibin_acc_enter_data(D, queue, UNIBIN_ARGS(UNIBIN_IN(items, N)))); break;
    case 1:
        references[array] -= references[array] > 0;
        OK(unibin_acc_exit_data(D, queue, UNIBIN_ARGS(UNIBIN_OUT(items, N))));
        break;
    case 2:
        if (references[array]) OK(unibin_acc_update(D, queue, UNIBIN_ARGS(UNIBIN_OUT(items, N))));
        OK(rand() % 2 ? unibin_acc_wait(queue) : unibin_acc_test_queues(D, NULL, 0, &idle) || unibin_acc_wait_all());
        EXPECT(items[N - 1] == expected[array]);
        break;
    case 3:
        /* The queue reads the array through a device pointer alone, and then gives it up. */
        if (references[array] || queue == SYNC || copies == STEPS / 4) break;
        OK(unibin_acc_wait(queue) || unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(items, N))));
        copied[copies][N] = expected[array];
        OK(unibin_acc_copy(D, queue, UNIBIN_HOST, copied[copies++], D, unibin_acc_deviceptr(items), sizeof *arrays));
        OK(unibin_acc_exit_data(D, queue, UNIBIN_ARGS(UNIBIN_ALLOC(items, N))));
        break;
    case 4:
        /* The second copy must take what the first has brought. */
        if (references[array]) OK(unibin_acc_update(D, queue, UNIBIN_ARGS(UNIBIN_OUT(items, N), UNIBIN_IN(items, N))));
        break;
    default:
        expected[array] += amount;
        OK(unibin_acc_parallel(
            D, queue, K(add), &(unibin_acc_clauses){.num_gangs = 2, .vector_length = 8},
            UNIBIN_ARGS(UNIBIN_VALUE(n), UNIBIN_VALUE(amount), UNIBIN_IN(items, N), UNIBIN_OUT(items, N))));
    }
}

int main(int argc, char **argv) {
    srand(argc > 1 ? (unsigned)atoi(argv[1]) : 0);
    for (int i = 0; i < STEPS; i++) {
        int array = rand() % ARRAYS, queue = rand() % 5;
        step(array, queue == 4 ? SYNC : queue);
    }
    OK(unibin_acc_wait_all());
    for (int i = 0; i < ARRAYS; i++) {
        while (references[i]--) OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(arrays[i], N))));
        EXPECT(arrays[i][0] == expected[i]);
    }
    for (int i = 0; i < copies; i++) EXPECT(copied[i][0] == copied[i][N]);
    return PASSED;
}
