/* Linked into each CPU image of target regions. libomp's versions of these routines would answer for the host. */
#define EXPORTED __attribute__((visibility("protected")))

EXPORTED const unsigned __unibin_openmp_image = 1;
/* The loader fills it: the version, the device's number, the number of devices, and the debug level. */
EXPORTED unsigned __unibin_environment[4];

int omp_get_device_num(void) { return (int)__unibin_environment[1]; }
int omp_is_initial_device(void) { return 0; }
void *llvm_omp_target_dynamic_shared_alloc(void) { return 0; }
