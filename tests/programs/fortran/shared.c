/* Works on data that a Fortran program has made present. */
void double_them(int *values, int count) {
#pragma omp target teams distribute parallel for map(present, alloc : values[0 : count])
    for (int i = 0; i < count; i++) values[i] *= 2;
}
