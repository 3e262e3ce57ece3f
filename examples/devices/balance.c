/* Splits one loop over the CPU and every other device, in proportion to the speed that each shows on a sample. */
#include <pthread.h>
#include <time.h>
#include <unibin.h>

UNIBIN_DECLARE_KERNEL(collatz);

enum { N = 200000, SAMPLE = 5000 };
static int steps[N];

struct share {
    int device;
    int64_t first, count;
    int *results;
    double speed;
    pthread_t thread;
};

static void *compute(void *argument) {
    struct share *share = argument;
    UNIBIN_CHECK(unibin_launch(
        share->device, UNIBIN_KERNEL_OF(collatz), (uint64_t)share->count,
        UNIBIN_ARGS(UNIBIN_VALUE(share->first), UNIBIN_VALUE(share->count), UNIBIN_OUT(share->results, share->count))));
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Iterations a second. The first launch loads the image, so the second is timed. */
static double measure(int device) {
    static int discarded[SAMPLE];
    struct share sample = {.device = device, .first = N / 2, .count = SAMPLE, .results = discarded};
    compute(&sample);
    double start = now();
    compute(&sample);
    return SAMPLE / (now() - start);
}

int main(int argc, char **argv) {
    int count, wrong = 0;
    UNIBIN_CHECK(unibin_init_args(&argc, argv));
    UNIBIN_CHECK(unibin_count_devices(UNIBIN_TYPE_NOT_HOST, &count));
    count++; /* the host comes last */

    struct share *shares = calloc((size_t)count, sizeof *shares);
    double total = 0;
    for (int device = 0; device < count; device++) total += shares[device].speed = measure(device);

    int64_t next = 0;
    for (int device = 0; device < count; device++) {
        struct share *share = &shares[device];
        share->device = device;
        share->first = next;
        share->count = device == count - 1 ? N - next : (int64_t)(N * share->speed / total);
        share->results = steps + next;
        next += share->count;
        if (pthread_create(&share->thread, NULL, compute, share)) return 1;
    }
    for (int device = 0; device < count; device++) {
        unibin_device_info info;
        pthread_join(shares[device].thread, NULL);
        UNIBIN_CHECK(unibin_get_device_info(device, &info));
        printf("device %d, %s (%s): %ld iterations\n", device, info.name, info.architecture,
               (long)shares[device].count);
    }

    for (int i = 0; i < N; i++) {
        int expected = 0;
        for (uint64_t x = (uint64_t)i; x > 1; expected++) x = x % 2 ? 3 * x + 1 : x / 2;
        wrong += steps[i] != expected;
    }
    printf("balance over %d devices: %s\n", count, wrong ? "WRONG" : "correct");
    free(shares);
    return wrong != 0;
}
