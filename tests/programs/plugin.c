/* A shared library with basic.c's kernels. It launches from a constructor and from a destructor too. */
#include "basic.h"

static int runs;

__attribute__((constructor)) static void start(void) { OK(add(D, &runs, 1, 1)); }
__attribute__((destructor)) static void stop(void) {
    OK(add(D, &runs, 1, 1));
    EXPECT(runs == 2);
}

void plugin_map(int *items, int n) { OK(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(items, n)))); }
void plugin_unmap(int *items, int n) { OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(items, n)))); }
int plugin_device_count(void) { return unibin_omp_get_num_devices(); }

/* Gives the global that it has added to, which starts afresh each time that the library is loaded. */
int plugin_add(int *items, int n) {
    int64_t total;
    OK(add(D, items, n, runs) || unibin_launch(D, K(accumulate), 1, NULL, 0) ||
       unibin_read_global(D, "totals", 8, &total, 8));
    return (int)total;
}
