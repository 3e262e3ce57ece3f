/* A kernel that is right only with the geometry that it is given. */
#include <unibin/kernel.h>

__attribute__((noinline)) static void exchange(void) { unibin_barrier(); }

/* Reverses each team's part of the array, and adds up the threads' numbers in three ways. */
UNIBIN_KERNEL(reverse, (int *, items), (int64_t *, sums)) {
    UNIBIN_SHARED(int, tile, 1024);
    int threads = unibin_num_threads(), own = unibin_thread_id();
    int64_t place = unibin_team_id() * threads + own;
    tile[own] = items[place];
    exchange();
    items[place] = tile[threads - 1 - unibin_thread_id()];
    unibin_reduce_sum(sums, place);
    UNIBIN_FOR(i, unibin_num_teams() * threads) unibin_atomic_add(sums + 1, i);
    UNIBIN_FOR_THREADS(i, threads) unibin_atomic_add(sums + 2, unibin_team_id() * threads + i);
}
