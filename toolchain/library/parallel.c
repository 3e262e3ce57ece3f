/* Parallel regions and their barriers, where LLVM's device library gets them wrong.
 *
 * In SPMD mode, every thread of a team runs the sequential code too, and so every thread arrives at each outermost
 * parallel region. The library assumes that all of them then take part in it. `ir/device_library.rs` makes it
 * call the functions here. */
int omp_get_level(void), omp_get_num_threads(void), omp_get_team_size(int level);
int8_t __kmpc_is_spmd_exec_mode(void);
void __kmpc_barrier_simple_spmd(const void *where, int32_t thread), __kmpc_flush(const void *where);
void __unibin_llvm_barrier(const void *where, int32_t thread);

/* The start of the library's record of a team. */
extern SHARED struct {
    uint32_t thread_count_setting, level, other_settings[5];
    uint32_t size;                /* of the current outermost parallel region, or 0 if it has all the threads */
    uint32_t has_thread_settings; /* whether any thread has had its own, as in a nested region or a task */
} team __asm__("_ZN4ompx5state9TeamStateE");

/* How often threads have arrived at barriers, in a parallel region that has only some of the team's threads. */
static SHARED uint64_t arrivals __attribute__((loader_uninitialized));

/* The library serialises a region whose `if` clause is false, and every region once a thread has had settings of its
 * own. In SPMD mode each thread would then run all of it. So the first kind becomes a region of one thread, and those
 * settings are forgotten.
 *
 * The next two public functions are called at the start of each region, and return the clauses for the library to use.
 */
static int has_all_threads_here(void) { return __kmpc_is_spmd_exec_mode() && team.level == 0; }

__attribute__((always_inline)) int32_t __unibin_parallel_if(int32_t condition) {
    return condition || has_all_threads_here();
}

__attribute__((always_inline)) int32_t __unibin_parallel_num_threads(int32_t condition, int32_t threads) {
    if (!has_all_threads_here()) return threads;
    if (team.has_thread_settings) {
        __kmpc_barrier_simple_spmd(NULL, 0);
        team.has_thread_settings = 0;
        __kmpc_barrier_simple_spmd(NULL, 0);
    }
    if (threads > 0 || team.thread_count_setting) arrivals = 0;
    return condition ? threads : 1;
}

/* The optimiser's guards around stores call this, and they need a barrier first. `ir/guards.rs` removes the calls that
 * not all of a team's threads would reach. */
uint32_t __kmpc_get_hardware_thread_id_in_block(void) {
    __kmpc_barrier_simple_spmd(NULL, 0);
    return (uint32_t)THREAD();
}

/* Only the outermost region can be active, and it is not if it has one thread. */
int omp_get_active_level(void) { return omp_get_team_size(1) > 1; }
int omp_in_parallel(void) { return omp_get_active_level(); }

#ifdef __NVPTX__
int32_t shuffle_down(uint32_t lanes, int32_t value, int32_t distance,
                     int32_t limits) __asm__("llvm.nvvm.shfl.sync.down.i32");

/* A reduction's shuffles must not wait for the lanes of a warp that are not in the region. A lone lane never shuffles.
 */
static uint32_t lanes_in_region(void) {
    uint32_t count = team.size - ((uint32_t)THREAD() & ~31u);
    return count >= 2 && count < 32 ? (1u << count) - 1 : ~0u;
}

int32_t __kmpc_shuffle_int32(int32_t value, int16_t distance, int16_t width) {
    return shuffle_down(lanes_in_region(), value, distance, (32 - width) << 8 | 31);
}

int64_t __kmpc_shuffle_int64(int64_t value, int16_t distance, int16_t width) {
    uint32_t lanes = lanes_in_region(), halves[2] = {(uint32_t)value, (uint32_t)(value >> 32)};
    for (int i = 0; i < 2; i++)
        halves[i] = (uint32_t)shuffle_down(lanes, (int32_t)halves[i], distance, (32 - width) << 8 | 31);
    return (int64_t)((uint64_t)halves[1] << 32 | halves[0]);
}
#endif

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
