/* Loops with a dynamic, guided or run-time schedule, or with `ordered`. LLVM's functions for these have a race, and
 * wait for threads that are not in the parallel region.
 *
 * Here the threads take the chunks in turn, which is one of the ways in which such a schedule may come out, and needs
 * no barrier. An `ordered` loop goes to the first thread. Compilers always count the iterations with a step of 1. */
int omp_get_thread_num(void), omp_get_num_threads(void);

enum { SCHEDULE_BITS = 0xffff, FIRST_ORDERED_SCHEDULE = 65 };

/* One thread's part in a loop. `next` counts from `first`. */
struct turns {
    struct turns *outer;
    uint64_t first, count, chunk, next;
};

/* The innermost such loop that each thread is in. It is undefined for a thread that is in none. */
static struct turns *SHARED current_turns[1024] __attribute__((loader_uninitialized));

static void start_turns(int32_t schedule, uint64_t first, uint64_t count, int64_t chunk) {
    struct turns *own = malloc(sizeof *own);
    if (!own) __builtin_trap();
    uint64_t size = (schedule & SCHEDULE_BITS) >= FIRST_ORDERED_SCHEDULE ? count : chunk < 1 ? 1 : (uint64_t)chunk;
    if (size > count) size = count;
    *own = (struct turns){current_turns[THREAD()], first, count, size, size * (uint64_t)omp_get_thread_num()};
    current_turns[THREAD()] = own;
}

/* Gives the bounds of the thread's next chunk, or returns 0 and leaves the loop. */
static int take_turn(uint64_t *low, uint64_t *high, int32_t *is_last) {
    struct turns *own = current_turns[THREAD()];
    if (own->next >= own->count) {
        current_turns[THREAD()] = own->outer;
        free(own);
        return 0;
    }
    uint64_t left = own->count - own->next, round = own->chunk * (uint64_t)omp_get_num_threads();
    *is_last = left <= own->chunk;
    *low = own->first + own->next, *high = *low + (*is_last ? left : own->chunk) - 1;
    own->next += round < left ? round : left;
    return 1;
}

#define SCHEDULES(index, step, suffix)                                                                              \
    void __kmpc_dispatch_init_##suffix(const void *where, int32_t thread, int32_t schedule, index low, index high,  \
                                       step stride, step chunk) {                                                   \
        (void)where, (void)thread, (void)stride;                                                                    \
        start_turns(schedule, (uint64_t)low, high < low ? 0 : (uint64_t)high - (uint64_t)low + 1, chunk);           \
    }                                                                                                               \
    int __kmpc_dispatch_next_##suffix(const void *where, int32_t thread, int32_t *is_last, index *low, index *high, \
                                      step *stride) {                                                               \
        (void)where, (void)thread;                                                                                  \
        uint64_t bounds[2];                                                                                         \
        if (!take_turn(&bounds[0], &bounds[1], is_last)) return 0;                                                  \
        return *low = (index)bounds[0], *high = (index)bounds[1], *stride = 1, 1;                                   \
    }                                                                                                               \
    void __kmpc_dispatch_fini_##suffix(const void *where, int32_t thread) { (void)where, (void)thread; }
SCHEDULES(int32_t, int32_t, 4)
SCHEDULES(uint32_t, int32_t, 4u)
SCHEDULES(int64_t, int64_t, 8)
SCHEDULES(uint64_t, int64_t, 8u)

void __kmpc_dispatch_deinit(const void *where, int32_t thread) { (void)where, (void)thread; }
