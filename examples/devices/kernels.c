#include <unibin/kernel.h>

/* Fills in: the device's number, the number of devices, teams, threads in a team, and whether this is a GPU. */
UNIBIN_KERNEL(introduce, (int *, facts)) {
    if (unibin_team_id() != 0 || unibin_thread_id() != 0) return;
    facts[0] = unibin_device_number();
    facts[1] = unibin_device_count();
    facts[2] = (int)unibin_num_teams();
    facts[3] = unibin_num_threads();
    facts[4] = unibin_on_gpu();
}

/* steps[i] is how long the Collatz sequence from first + i takes to reach 1. */
UNIBIN_KERNEL(collatz, (int64_t, first), (int64_t, n), (int *, steps)) {
    UNIBIN_FOR(i, n) {
        int count = 0;
        for (uint64_t x = (uint64_t)(first + i); x > 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
        steps[i] = count;
    }
}
