/* Parallel regions and their barriers, where LLVM's device library gets them wrong.
 *
 * In SPMD mode, every thread of a team runs the sequential code too, and so every thread arrives at each outermost
 * parallel region. The library assumes that all of them then take part in it. `ir/device_library.rs` makes it
 * call the functions here. */
#define SHARED __attribute__((address_space(3)))

int omp_get_level(void), omp_get_num_threads(void);
int8_t __kmpc_is_spmd_exec_mode(void);
void __kmpc_barrier_simple_spmd(const void *where, int32_t thread), __kmpc_flush(const void *where);
void __unibin_llvm_barrier(const void *where, int32_t thread);

/* The start of the library's record of a team. */
extern SHARED struct {
    uint32_t thread_count_setting, level, other_settings[5];
    uint32_t size; /* of the current outermost parallel region, or 0 if it has all the threads */
    uint32_t has_had_nested_region;
} team __asm__("_ZN4ompx5state9TeamStateE");

/* How often threads have arrived at barriers, in a parallel region that has only some of the team's threads. */
static SHARED uint64_t arrivals __attribute__((loader_uninitialized));

/* The library serialises a region whose `if` clause is false, and every region after a nested one. In SPMD mode each
 * thread would then run all of it. So the first kind becomes a region of one thread, and nested regions are forgotten.
 *
 * These two are called at the start of each region, and return the clauses that the library is to use. */
static int has_all_threads_here(void) { return __kmpc_is_spmd_exec_mode() && team.level == 0; }

__attribute__((always_inline)) int32_t __unibin_parallel_if(int32_t condition) {
    return condition || has_all_threads_here();
}

__attribute__((always_inline)) int32_t __unibin_parallel_num_threads(int32_t condition, int32_t threads) {
    if (!has_all_threads_here()) return threads;
    if (team.has_had_nested_region) {
        __kmpc_barrier_simple_spmd(NULL, 0);
        team.has_had_nested_region = 0;
        __kmpc_barrier_simple_spmd(NULL, 0);
    }
    if (threads > 0) arrivals = 0;
    return condition ? threads : 1;
}

/* The library's barrier waits for whole warps or for the whole team, however few threads the region has. */
void __kmpc_barrier(const void *where, int32_t thread) {
    uint32_t size = (uint32_t)omp_get_num_threads();
    if (size == 1 && omp_get_level() > 0) {
        __kmpc_flush(where);
    } else if (__kmpc_is_spmd_exec_mode() && team.level > 0 && team.size != 0) {
        FENCE();
        uint64_t goal = (__atomic_fetch_add(&arrivals, 1, __ATOMIC_RELAXED) / size + 1) * size;
        while (LOAD((volatile SHARED uint64_t *)&arrivals) < goal) PAUSE();
        FENCE();
    } else {
        __unibin_llvm_barrier(where, thread);
    }
}

int32_t __kmpc_cancel_barrier(const void *where, int32_t thread) { return __kmpc_barrier(where, thread), 0; }
