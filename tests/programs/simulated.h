/* Reaching the simulated driver that the variable DRIVER names. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static inline void *in_driver(const char *name) { return dlsym(dlopen(getenv("DRIVER"), RTLD_NOW), name); }

static inline uint64_t counter(const char *name) {
    return ((uint64_t (*)(const char *))in_driver("sim_counter"))(name);
}

static inline void on_each_call(void (*hook)(const char *function)) {
    *(void (**)(const char *))in_driver("sim_on_entry") = hook;
}

/* A stall is a call that holds up the host and is not a wait. */
struct cost {
    uint64_t calls, waits, stalls, allocations, clock;
};

static inline struct cost cost_since(struct cost start) {
    return (struct cost){counter("calls") - start.calls, counter("waits") - start.waits,
                         counter("stalls") - start.stalls, counter("allocated") - start.allocations,
                         counter("clock") - start.clock};
}

static inline struct cost cost_so_far(void) { return cost_since((struct cost){0}); }
