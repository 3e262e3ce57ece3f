/* Teams, threads and reductions. These hold on any device, and on the host. */
#include <math.h>

#include "check.h"

static void reduction(void) {
    static double x[1000];
    for (int i = 0; i < 1000; i++) x[i] = i;
    for (long n = 0; n <= 1000; n = n * 30 + 1) {
        double sum = 0.5;
        long most = -1;
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : most) map(to : x[0 : n]) thread_limit(128)
        for (long i = 0; i < n; i++) sum += sqrt(x[i] * x[i]), most = i > most ? i : most;
        EXPECT(sum == 0.5 + (double)(n * (n - 1) / 2) && most == n - 1);
    }
}

/* What it does between its parallel parts cannot be done by every thread, so the region stays generic. */
static void generic(void) {
    int marks[3][64] = {{0}}, threads[3] = {0}, teams = 0;
#pragma omp target teams num_teams(3) thread_limit(96) map(tofrom : marks, threads, teams)
    for (int round = 1, team = omp_get_team_num(); round <= 2; round++) {
        int *volatile shared = malloc(sizeof(int));
        *shared = 10 * team + round;
#pragma omp parallel num_threads(64)
        {
            marks[team][omp_get_thread_num()] += *shared;
            if (omp_get_thread_num() == 0) threads[team] = omp_get_num_threads();
        }
        free(shared);
        if (team == 0) teams = omp_get_num_teams();
    }
    EXPECT(teams >= 1 && teams <= 3);
    for (int i = 0; i < teams * 64; i++) EXPECT(marks[i / 64][i % 64] == (i % 64 < threads[i / 64] ? i / 64 * 20 + 3 : 0));
    printf("%d teams of %d\n", teams, threads[0]);
}

static void without_teams(void) {
    int teams = 0, done[100] = {0};
#pragma omp target parallel for map(tofrom : teams)
    for (int i = 0; i < 100; i++) done[i]++, teams = omp_get_num_teams();
    for (int i = 0; i < 100; i++) EXPECT(done[i] == 1 && teams == 1);
}

SCENES(SCENE(reduction), SCENE(generic), SCENE(without_teams))
