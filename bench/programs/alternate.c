/* alternate RUNS COMMAND... -- COMMAND...
 * Runs two commands in turn, and prints for each its median time in seconds and its peak memory in KiB. */
#define _GNU_SOURCE
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int runs = atoi(argv[1]), split = 2, status;
    while (split < argc && strcmp(argv[split], "--")) split++;
    argv[split] = NULL;
    char **commands[] = {argv + 2, argv + split + 1};
    double times[2][runs], peaks[2][runs];
    for (int run = 0; run < runs; run++)
        for (int side = 0; side < 2; side++) {
            struct rusage usage;
            double start = now();
            if (posix_spawnp(&(pid_t){0}, commands[side][0], NULL, NULL, commands[side], environ)) return 1;
            if (wait3(&status, 0, &usage) < 0 || status) return fprintf(stderr, "%s failed\n", commands[side][0]), 1;
            times[side][run] = now() - start;
            peaks[side][run] = (double)usage.ru_maxrss;
        }
    for (int side = 0; side < 2; side++) {
        qsort(times[side], (size_t)runs, sizeof(double), ascending);
        qsort(peaks[side], (size_t)runs, sizeof(double), ascending);
        printf("%g %g ", times[side][runs / 2], peaks[side][runs / 2]);
    }
}
