/* Linked into each CPU image of target regions. libomp's versions of these routines would answer for the host. */
#define EXPORTED __attribute__((visibility("protected")))

/* The version of this list, and the CPU level that the image needs. */
EXPORTED const unsigned __unibin_openmp_image[] = {1, UNIBIN_LEVEL};
#ifdef UNIBIN_IN_PLACE
EXPORTED const unsigned __unibin_in_place = 1;
#endif
/* The loader fills it: the version, the device's number, the number of devices, and the debug level. */
EXPORTED unsigned __unibin_environment[4];

int omp_get_device_num(void) { return (int)__unibin_environment[1]; }
int omp_is_initial_device(void) { return 0; }
void *llvm_omp_target_dynamic_shared_alloc(void) { return 0; }

#ifdef SPREAD
int omp_get_max_teams(void), omp_get_max_threads(void), omp_get_num_procs(void), omp_in_parallel(void);
int __kmpc_global_thread_num(const void *location);
void __kmpc_push_num_teams(const void *location, int thread, int teams, int threads);

/* libomp starts one team unless it is told otherwise, which leaves one core to a region that has no `parallel`. The
 * loader calls this just before such a region, whose own `num_teams` clause still has the last word. */
static void spread(unsigned long trip_count) {
    static const struct {
        int flags[4];
        const char *source;
    } location = {{0}, ";unknown;unknown;0;0;;"};
    int teams = omp_get_max_threads() < omp_get_num_procs() ? omp_get_max_threads() : omp_get_num_procs();
    if (trip_count < (unsigned long)teams) teams = (int)trip_count;
    if (teams > 1 && !omp_get_max_teams() && !omp_in_parallel())
        __kmpc_push_num_teams(&location, __kmpc_global_thread_num(&location), teams, 0);
}

/* The wrapper adds one of these for each such region. */
#define SPREADER(number, symbol) \
    EXPORTED void spread_##number(unsigned long) __asm__(symbol) __attribute__((alias("spread")));
#endif
