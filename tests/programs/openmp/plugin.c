/* The library that lifetimes.cpp opens and closes. */
int counter = 5;
#pragma omp declare target to(counter)

int next(void) {
    int x = 0;
#pragma omp target map(x)
    x = ++counter;
    return x;
}

void start(int *count) {
    for (int pass = 0; pass < 50; pass++) {
#pragma omp target nowait map(count[0 : 1]) depend(inout : count[0])
        count[0]++;
    }
}
