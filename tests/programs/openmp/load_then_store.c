/* A team's sequential code loads a variable and then stores to it. No thread may get the new value from that load. */
#include "check.h"

enum { ROUNDS = 8, THREADS = 128 };

#pragma omp declare target
/* It is weak, so that the optimiser can look into it only at the link. */
__attribute__((weak)) int take_ticket(int *counter) { return (*counter)++; }
#pragma omp end declare target

static void tickets(void) {
    int counter = 0, seen[2 * ROUNDS][THREADS];
#pragma omp target teams num_teams(1) map(counter, seen)
    for (int round = 0; round < ROUNDS; round++) {
        int ticket = counter++;
#pragma omp parallel for firstprivate(ticket)
        for (int i = 0; i < THREADS; i++) seen[round][i] = ticket;
    }
#pragma omp target teams num_teams(1) map(counter, seen)
    for (int round = ROUNDS; round < 2 * ROUNDS; round++) {
        int ticket = take_ticket(&counter);
#pragma omp parallel for firstprivate(ticket)
        for (int i = 0; i < THREADS; i++) seen[round][i] = ticket;
    }
    int wrong[2] = {0, 0};
    for (int round = 0; round < 2 * ROUNDS; round++)
        for (int i = 0; i < THREADS; i++) wrong[round / ROUNDS] += seen[round][i] != round;
    EXPECT(wrong[0] == 0);
    EXPECT(wrong[1] == 0);
}

SCENES(SCENE(tickets))
