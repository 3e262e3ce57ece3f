/* Asks every device at once how many teams and threads it runs. */
#include <omp.h>
#include <stdio.h>

int main(void) {
    int count = omp_get_num_devices();
    struct {
        int number, teams, threads;
    } answers[count + 1];

    /* The number after the last device's is the host's. */
    for (int device = 0; device <= count; device++) {
#pragma omp target teams device(device) map(from : answers[device]) nowait
#pragma omp parallel
        if (omp_get_team_num() == 0 && omp_get_thread_num() == 0) {
            answers[device].number = omp_get_device_num();
            answers[device].teams = omp_get_num_teams();
            answers[device].threads = omp_get_num_threads();
        }
    }
#pragma omp taskwait

    for (int i = 0; i <= count; i++)
        printf("%s %d: %d teams of %d threads\n", i < count ? "device" : "host", answers[i].number, answers[i].teams,
               answers[i].threads);
}
