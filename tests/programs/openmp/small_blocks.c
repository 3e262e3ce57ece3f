/* Blocks from `malloc` are aligned, even if the optimiser moves them to the stack. */
#include "check.h"

__attribute__((noinline)) static void fill(char *bytes, long *numbers, int count) {
    for (int i = 0; i < count; i++) bytes[i] = 1, numbers[i] = i;
}

__attribute__((noinline)) static long add_up(const char *bytes, const long *numbers, int count) {
    long sum = 0;
    for (int i = 0; i < count; i++) sum += bytes[i] + numbers[i];
    return sum;
}

static void aligned(void) {
    int count = 3;
#pragma omp target map(count)
    {
        char *bytes = malloc(3);
        long *numbers = malloc(3 * sizeof *numbers);
        char *more_bytes = malloc(3);
        fill(bytes, numbers, count), fill(more_bytes, numbers, count);
        count = (int)(add_up(bytes, numbers, count) + add_up(more_bytes, numbers, count));
        free(bytes), free(numbers), free(more_bytes);
    }
    EXPECT(count == 12);
}

SCENES(SCENE(aligned))
