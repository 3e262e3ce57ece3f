/* conforming SCENE: what OpenMP and C promise inside a region, beyond LLVM's device library. */
#include <assert.h>
#include <stdint.h>

#include "../c_library.h"
#include "check.h"

#pragma omp requires atomic_default_mem_order(seq_cst)

static void c_library(void) {
    static struct results results;
    for (volatile int i = 1; i < 3; i++) {
        float x = 0.3f * i, y = 1.25f * i;
        char text[] = "one, two";
        int n = 3;
#pragma omp target map(results, text, n)
        call_them_all(x, y, n, text, &results);
        const char *wrong = first_difference(x, y, &results);
        if (wrong) fprintf(stderr, "%s is wrong for %g and %g\n", wrong, x, y), exit(2);
    }
}

/* Each team counts by itself: a `critical` and a lock bind no more than that. */
static void critical(void) {
    volatile int counts[2][2] = {0};
#pragma omp target teams distribute num_teams(2) thread_limit(128) map(counts)
    for (int team = 0; team < 2; team++)
#pragma omp parallel for
        for (int i = 0; i < 300; i++) {
#pragma omp critical
            counts[team][0] = counts[team][0] + 1;
#pragma omp critical(named) hint(omp_sync_hint_contended)
            counts[team][1] = counts[team][1] + 2;
        }
    EXPECT(counts[0][0] == 300 && counts[1][0] == 300 && counts[0][1] == 600 && counts[1][1] == 600);
}

static void locks(void) {
    volatile int count = 0, depths = 0, was_free = 0;
#pragma omp target map(count, depths, was_free)
    {
        omp_lock_t lock;
        omp_nest_lock_t nest;
        omp_init_lock(&lock), omp_init_nest_lock(&nest);
#pragma omp parallel for num_threads(70)
        for (int i = 0; i < 140; i++) {
            omp_set_lock(&lock), count = count + 1, omp_unset_lock(&lock);
            omp_set_nest_lock(&nest);
            depths = depths + omp_test_nest_lock(&nest);
            omp_unset_nest_lock(&nest), omp_unset_nest_lock(&nest);
        }
        was_free = omp_test_lock(&lock);
        omp_unset_lock(&lock), omp_destroy_lock(&lock), omp_destroy_nest_lock(&nest);
    }
    EXPECT(count == 140 && depths == 280 && was_free);
}

static void allocators(void) {
    long sum = 0, misaligned = 0;
#pragma omp target parallel for num_threads(8) reduction(+ : sum, misaligned) uses_allocators(omp_default_mem_alloc)
    for (int i = 0; i < 16; i++) {
        omp_alloctrait_t trait = {omp_atk_alignment, 256};
        omp_allocator_handle_t wide = omp_init_allocator(omp_default_mem_space, 1, &trait);
        int *first = omp_alloc(sizeof(int), wide), *zeros = omp_calloc(9, sizeof(int), omp_default_mem_alloc), own = i;
#pragma omp allocate(own) allocator(omp_thread_mem_alloc)
        *first = own, misaligned += (uintptr_t)first % 256;
        first = omp_realloc(first, 400, wide, wide);
        sum += *first + zeros[8];
        omp_free(first, wide), omp_free(zeros, omp_default_mem_alloc), omp_destroy_allocator(wide);
    }
    EXPECT(sum == 120 && !misaligned);
}

static void tasks(void) {
    int grouped = 0, looped = 0, modified = 0;
#pragma omp target map(grouped, looped, modified)
    {
#pragma omp taskgroup task_reduction(+ : grouped)
        for (int i = 0; i < 5; i++) {
#pragma omp task in_reduction(+ : grouped) affinity(grouped)
            grouped += i;
        }
#pragma omp taskloop reduction(+ : looped)
        for (int i = 0; i < 10; i++) looped += i;
#pragma omp parallel for num_threads(40) reduction(task, + : modified)
        for (int i = 0; i < 100; i++) {
#pragma omp task in_reduction(+ : modified)
            modified += i;
        }
    }
    EXPECT(grouped == 10 && looped == 45 && modified == 4950);
}

static void ordered_atomics(void) {
    int count = 0, flag = 0, seen = 0;
#pragma omp target teams distribute parallel for map(count, flag, seen)
    for (int i = 0; i < 200; i++) {
        int own;
#pragma omp atomic write
        flag = 1;
#pragma omp flush
#pragma omp atomic read
        own = flag;
#pragma omp atomic
        count += own;
#pragma omp atomic compare
        seen = seen < i ? i : seen;
    }
    EXPECT(count == 200 && seen == 199);
}

static void output(void) {
    char word[] = "word";
    int fails = !!getenv("FAIL");
    puts("first");
#pragma omp target map(word)
    {
        printf("%s %.2s %5.2f %ld %*d%% %c %#x\n", word, word, 1.5, 1L << 40, 3, 7, 'c', 255);
        printf("plain\n");
        assert(!fails);
    }
    puts("last");
}

SCENES(SCENE(c_library), SCENE(critical), SCENE(locks), SCENE(allocators), SCENE(tasks), SCENE(ordered_atomics),
       SCENE(output))
