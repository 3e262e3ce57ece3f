/* One file of a larger program. NAME(x) gives x + VALUE from a device, plus 1000 from the host. With HELPER, it goes
 * through a device function and a global of another file's, which is built with -DNAME=HELPER -DONLY_DEVICE. */
#include <omp.h>

#define JOIN(a, b) a##b
#define OWN(name, suffix) JOIN(name, suffix)

#ifdef ONLY_DEVICE
#pragma omp begin declare target device_type(nohost)
int NAME(int x) { return x + VALUE; }
#pragma omp end declare target
#else
#ifdef HELPER
int help(int x) { return x; }
#pragma omp begin declare variant match(device = {kind(nohost)})
int HELPER(int x);
int help(int x) { return HELPER(x); }
#pragma omp end declare variant
#else
#define help(x) (x)
#endif

int OWN(NAME, _value) = VALUE;
#pragma omp declare target(OWN(NAME, _value))

int NAME(int x) {
#pragma omp target map(tofrom : x)
    x = help(x) + OWN(NAME, _value)++ + 1000 * omp_is_initial_device();
    return x;
}
#endif
