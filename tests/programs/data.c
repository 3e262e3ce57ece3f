/* The rules for data. The default device must have memory of its own, and so must devices 0 and 1. */
#include "basic.h"

static int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};

static void portable(void) {
    OK(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(a, 8))));
    OK(add(D, a + 2, 3, 10));
    EXPECT(a[2] == 2); /* present data is not copied back */
    OK(unibin_update(D, UNIBIN_ARGS(UNIBIN_OUT(a + 3, 1))));
    EXPECT(a[2] == 2 && a[3] == 13);
    a[0] = a[1] = 50;
    OK(unibin_update(D, UNIBIN_ARGS(UNIBIN_IN(a, 1))));
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(a, 8))));
    EXPECT(!memcmp(a, (int[]){50, 1, 12, 13, 14, 5, 6, 7}, sizeof a));
    OK(add(D, NULL, 0, 1));

    OK(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(a, 8), UNIBIN_ALLOC(a + 2, 2)))); /* two references, on both paths */
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_ALLOC(a, 8))));
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_ALLOC(a, 8))));
}

static void mistakes(void) {
    int64_t n = 8;
    int one = 1;
    const unibin_kernel *kernel;
    REFUSED(unibin_find_kernel("ad\033d", &kernel), NOT_FOUND,
            "no kernel named `ad\\u{1b}d`\nhelp: the program has: accumulate, add");
    OK(unibin_find_kernel("add", &kernel));
    REFUSED(unibin_launch(D, kernel, 8, UNIBIN_ARGS(UNIBIN_VALUE(n))), ARGUMENT,
            "takes 4 argument(s), of [8, 4, 8, 8] bytes, and was given 1");
    REFUSED(UNIBIN_LAUNCH(add, 8, UNIBIN_VALUE(one), UNIBIN_VALUE(one), UNIBIN_IN(a, 8), UNIBIN_OUT(a, 8)), ARGUMENT,
            "argument 1 is a value of 4 bytes, and the kernel takes 8");
    REFUSED(UNIBIN_LAUNCH(add, 8, UNIBIN_VALUE(n), UNIBIN_IN(a, 8), UNIBIN_IN(a, 8), UNIBIN_OUT(a, 8)), ARGUMENT,
            "argument 2 is a pointer");
    REFUSED(UNIBIN_LAUNCH(add, 8, UNIBIN_VALUE(n), UNIBIN_VALUE(one), UNIBIN_PRESENT(a, 8), UNIBIN_OUT(a, 8)), MAPPING,
            "(32 bytes) is not present");
    REFUSED(add(D, NULL, 8, 1), ARGUMENT, "null pointer");
    REFUSED(add(D, a, -1, 1), ARGUMENT, "is a count negative?");
    REFUSED(add(99, a, 8, 1), NO_DEVICE, "there is no device 99");
    REFUSED(add(-7, a, 8, 1), NO_DEVICE, "there is no device -7");
    REFUSED(unibin_launch(D, NULL, 0, NULL, 0), ARGUMENT, "null");
    REFUSED(unibin_omp_target_update(D, &(unibin_omp_clauses){.reserved = {0, 1}}, NULL, 0), ARGUMENT, "reserved");
    REFUSED(unibin_acc_parallel(D, 0, kernel, &(unibin_acc_clauses){.reserved = {1}}, NULL, 0), ARGUMENT, "reserved");
    REFUSED(unibin_launch_grid(D, kernel, &(unibin_grid){.reserved = {1}}, NULL, 0), ARGUMENT, "reserved");
    REFUSED(unibin_map(D, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_IF_PRESENT))), ARGUMENT, "flags 0x20");
    REFUSED(unibin_acc_data_end(D, SYNC, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_DELETE))), ARGUMENT, "flags 0x8");
    REFUSED(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_PRESENT | UNIBIN_MAP_IF_PRESENT))), ARGUMENT,
            "flags 0x30");
    REFUSED(UNIBIN_LAUNCH(negate, 1, UNIBIN_ARRAY(a, 8, UNIBIN_MAP_DELETE)), ARGUMENT, "flags 0x8");
    REFUSED(unibin_acc_wait_queues(D, SYNC, NULL, 3), ARGUMENT, "null");
    REFUSED(unibin_stream_wait(UNIBIN_HOST, a), ARGUMENT, "a CPU's is NULL");
    REFUSED(unibin_init_args(&(int){2}, (char *[]){"app", "--offload-device=host", NULL}), ARGUMENT, "too late");
    REFUSED(unibin_get_model(NULL), ARGUMENT, "null");
    REFUSED(unibin_map(D, UNIBIN_ARGS(UNIBIN_VALUE(n))), ARGUMENT, "only arrays");
    REFUSED(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(a, 1), UNIBIN_ALLOC(a + 1, 1ull << 50))), OUT_OF_MEMORY,
            "argument 2: cannot allocate");
    REFUSED(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(a, 1))), MAPPING, "not present");
    OK(unibin_map(D, UNIBIN_ARGS(UNIBIN_IN(a, 4))));
    REFUSED(add(D, a + 2, 4, 1), MAPPING, "(16 bytes) is only partly present");
    REFUSED(add(D, a, 8, 1), MAPPING, "only partly present");
    REFUSED(unibin_update(D, UNIBIN_ARGS(UNIBIN_INOUT(a, 4))), ARGUMENT, "either to the device or from it");
    OK(unibin_unmap(D, UNIBIN_ARGS(UNIBIN_OUT(a, 4))));
    EXPECT(a[3] == 3 && !unibin_acc_is_present(a, 4));
}

static void omp_counts(void) {
    OK(unibin_omp_target_enter_data(D, NULL, UNIBIN_ARGS(UNIBIN_IN(a + 1, 2), UNIBIN_IN(a, 8)))); /* one reference */
    a[0] = a[1] = 20;
    OK(unibin_omp_target_enter_data(D, NULL, UNIBIN_ARGS(UNIBIN_IN(a, 8))));
    OK(unibin_omp_target_enter_data(D, NULL, UNIBIN_ARGS(UNIBIN_ARRAY(a, 1, UNIBIN_MAP_TO | UNIBIN_MAP_ALWAYS))));
    OK(add(D, a, 8, 1));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_ARRAY(a + 7, 1, UNIBIN_MAP_FROM | UNIBIN_MAP_ALWAYS))));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_OUT(a, 8))));
    EXPECT(a[0] == 20 && a[7] == 8 && unibin_omp_target_is_present(a + 7, 0));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_OUT(a, 8))));
    EXPECT(a[0] == 21 && a[1] == 2 && !unibin_omp_target_is_present(a, 0));

    OK(unibin_omp_target_update(D, NULL, UNIBIN_ARGS(UNIBIN_OUT(a, 8))));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_OUT(a, 8))));
    REFUSED(unibin_omp_target_update(D, NULL, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_TO | UNIBIN_MAP_PRESENT))),
            MAPPING, "not present");
    for (int i = 0; i < 3; i++) OK(unibin_omp_target_enter_data(D, NULL, UNIBIN_ARGS(UNIBIN_ALLOC(a, 8))));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_DELETE))));
    EXPECT(a[0] == 21 && !unibin_omp_target_is_present(a, 0));
}

static void omp_routines(void) {
    int host = unibin_omp_get_initial_device(), b[8] = {0}, amount = 5;
    int64_t n = 8;
    EXPECT(host == unibin_omp_get_num_devices() && host == unibin_omp_get_device_num() &&
           unibin_omp_get_default_device() == 0);
    int *first = unibin_omp_target_alloc(sizeof a, 0), *second = unibin_omp_target_alloc(2 * sizeof a, 1);
    OK(unibin_omp_target_memcpy(first, a, sizeof a, 0, 0, 0, host));
    OK(UNIBIN_LAUNCH(add, 8, UNIBIN_VALUE(n), UNIBIN_VALUE(amount), UNIBIN_DEVICE_POINTER(first),
                     UNIBIN_DEVICE_POINTER(first)));
    OK(unibin_omp_target_memcpy(second, first, sizeof a, 0, 0, 1, 0));
    OK(unibin_omp_target_memcpy(second, second, sizeof a, sizeof a, 0, 1, 1));
    OK(unibin_omp_target_memcpy_rect(b, second, sizeof(int), 2, (size_t[]){2, 2}, (size_t[]){0, 1}, (size_t[]){2, 2},
                                     (size_t[]){2, 4}, (size_t[]){4, 4}, host, 1));
    EXPECT(!memcmp(b, (int[]){0, 7, 8, 0, 0, 11, 12, 0}, sizeof b));

    OK(unibin_omp_set_default_device(1));
    OK(unibin_omp_target_associate_ptr(b, second, sizeof b, sizeof a, 1));
    EXPECT(unibin_omp_get_mapped_ptr(b + 1, 1) == second + 9 && !unibin_omp_get_mapped_ptr(b, 0) &&
           unibin_omp_get_mapped_ptr(b, host) == b);
    OK(add(D, b, 8, 100));
    OK(unibin_omp_target_exit_data(D, NULL, UNIBIN_ARGS(UNIBIN_ARRAY(b, 8, UNIBIN_MAP_FROM | UNIBIN_MAP_DELETE))));
    EXPECT(b[0] == 0);
    OK(unibin_omp_target_memcpy_async(b, second, sizeof(int), 0, sizeof a, host, 1, 0, NULL));
    OK(unibin_omp_taskwait());
    EXPECT(b[0] == 105 && !unibin_omp_target_is_accessible(b, 4, 1) && unibin_omp_target_is_accessible(b, 4, host));
    OK(unibin_omp_target_disassociate_ptr(b, 1));
    REFUSED(unibin_omp_target_disassociate_ptr(b, 1), MAPPING, "associated");
    OK(unibin_omp_target_free(first, 0));
    OK(unibin_omp_target_free(second, 1));
}

/* One number goes back and forth between two devices and the host, ordered only by dependences. */
static void omp_depend(void) {
    int64_t number = 0, copies[2];
    unibin_omp_depend writes = {&number, UNIBIN_DEPEND_INOUT}, reads = {&number, UNIBIN_DEPEND_IN};
    for (int digit = 1; digit <= 9; digit++) {
        unibin_omp_clauses clauses = {.nowait = digit < 9, .depend = &writes, .num_depend = 1};
        OK(unibin_omp_target(digit % 3 - 1, K(append), &clauses,
                             UNIBIN_ARGS(UNIBIN_INOUT(&number, 1), UNIBIN_VALUE(digit))));
        if (digit % 4 == 0)
            OK(unibin_omp_target_memcpy_async(copies + digit / 8, &number, 8, 0, 0, UNIBIN_HOST, UNIBIN_HOST, 1,
                                              &reads));
    }
    EXPECT(number == 123456789 && copies[0] == 1234 && copies[1] == 12345678);
    OK(unibin_omp_target_memcpy_async(NULL, NULL, 0, 0, 0, D, UNIBIN_HOST, 0, NULL));
    OK(unibin_omp_taskwait());

    int digit = 1;
    unibin_omp_clauses later = {.nowait = 1, .depend = &writes, .num_depend = 1};
    OK(unibin_omp_target(D, K(append), &later, UNIBIN_ARGS(UNIBIN_PRESENT(&number, 1), UNIBIN_VALUE(digit))));
    OK(unibin_omp_target(D, K(append), &later, UNIBIN_ARGS(UNIBIN_INOUT(&number, 1), UNIBIN_VALUE(digit))));
    REFUSED(unibin_omp_taskwait(), MAPPING, "not present");
    EXPECT(number == 123456789);
    OK(unibin_omp_taskwait());
}

static void acc_counts(void) {
    OK(unibin_acc_data_begin(D, SYNC, UNIBIN_ARGS(UNIBIN_INOUT(a, 8))));
    int *device = unibin_acc_copyin(a, sizeof a);
    EXPECT(device && device != a && unibin_acc_copyin(a + 1, 4) == device + 1 &&
           unibin_acc_hostptr(device + 2) == a + 2);
    OK(add(D, a, 8, 1));
    OK(unibin_acc_copyout_finalize(a, sizeof a)); /* the region still holds it */
    OK(unibin_acc_delete(a, sizeof a));
    EXPECT(a[0] == 0 && unibin_acc_is_present(a, sizeof a) && !unibin_acc_is_present(a + 1, sizeof a));
    unibin_acc_create(a, sizeof a);
    OK(unibin_acc_data_end(D, SYNC, UNIBIN_ARGS(UNIBIN_INOUT(a, 8))));
    EXPECT(a[0] == 0);
    OK(unibin_acc_copyout(a, sizeof a));
    EXPECT(a[0] == 1 && !unibin_acc_deviceptr(a));
    OK(unibin_acc_copyout(a, sizeof a));
    REFUSED(unibin_acc_update_self(a, sizeof a), MAPPING, "not present");
    OK(unibin_acc_update(D, SYNC, UNIBIN_ARGS(UNIBIN_ARRAY(a, 8, UNIBIN_MAP_FROM | UNIBIN_MAP_IF_PRESENT))));
}

static void acc_routines(void) {
    struct {
        int *items;
        int64_t n;
    } vector = {a, 3};
    int *on_first = unibin_acc_copyin(a, sizeof a);
    unibin_acc_copyin(&vector, sizeof vector);
    OK(unibin_acc_attach((void **)&vector.items));
    OK(unibin_acc_parallel(D, SYNC, K(negate), NULL, UNIBIN_ARGS(UNIBIN_PRESENT(&vector, 1))));
    OK(unibin_acc_detach((void **)&vector.items));
    OK(unibin_acc_copyout(&vector, sizeof vector));

    OK(unibin_acc_set_device_num(1, UNIBIN_TYPE_NOT_HOST));
    EXPECT(unibin_acc_get_device_num(UNIBIN_TYPE_NOT_HOST) == 1 && !unibin_acc_is_present(a, 4));
    int *memory = unibin_acc_malloc(sizeof a), b[8];
    OK(unibin_acc_map_data(b, memory, sizeof b));
    OK(unibin_acc_copy(1, SYNC, 1, memory, 0, on_first, sizeof a));
    OK(unibin_acc_memcpy_to_device(memory + 7, a + 5, 4));
    OK(unibin_acc_memcpy_device(memory + 6, memory + 1, 4));
    OK(unibin_acc_memcpy_from_device(b, memory, sizeof b));
    EXPECT(vector.items == a && !memcmp(b, (int[]){0, -1, -2, 3, 4, 5, -1, 5}, sizeof b));
    OK(unibin_acc_unmap_data(b));
    OK(unibin_acc_free(memory));

    OK(unibin_acc_set_device_type(UNIBIN_TYPE_HOST));
    EXPECT(unibin_acc_get_device_type() == UNIBIN_TYPE_HOST && unibin_acc_copyin(b, sizeof b) == b);
    OK(unibin_acc_init(UNIBIN_TYPE_NOT_HOST));
    EXPECT(unibin_omp_get_default_device() == 1);
    OK(unibin_acc_set_device_num(0, UNIBIN_TYPE_NOT_HOST));
    OK(unibin_acc_delete(a, sizeof a));
    REFUSED(unibin_acc_set_device_num(9, UNIBIN_TYPE_AMD), NO_DEVICE, "no usable amd device 9");
    OK(unibin_acc_shutdown(UNIBIN_TYPE_NOT_HOST));
}

/* The last two devices are of one type, which the first may not be of. */
static void acc_between(void) {
    unibin_device_info last;
    int b[8] = {0};
    OK(unibin_get_device_info(unibin_omp_get_num_devices() - 1, &last));
    int to = last.number_in_type, from = to - 1;
    OK(unibin_acc_init_device(from, last.type));
    unibin_acc_copyin(a, sizeof a);
    REFUSED(unibin_acc_memcpy_d2d(b, a, sizeof a, to, from), MAPPING, "not present");
    OK(unibin_acc_init_device(to, last.type));
    unibin_acc_create(b, sizeof b);
    OK(unibin_acc_memcpy_d2d(b, a, sizeof a, to, from));
    OK(unibin_acc_copyout(b, sizeof b));
    EXPECT(unibin_omp_get_default_device() == last.number && b[7] == 7);
}

static void acc_queues(void) {
    int64_t number = 0;
    OK(unibin_acc_copyin_async(&number, 8, 1));
    EXPECT(unibin_acc_is_present(&number, 8));
    for (int digit = 1; digit <= 9; digit++) {
        OK(unibin_acc_wait_async(digit, digit + 1));
        OK(unibin_acc_parallel(D, digit + 1, K(append), NULL,
                               UNIBIN_ARGS(UNIBIN_PRESENT(&number, 1), UNIBIN_VALUE(digit))));
    }
    OK(unibin_acc_set_default_async(10));
    OK(unibin_acc_copyout_async(&number, 8, UNIBIN_ACC_NOVAL));
    EXPECT(!unibin_acc_is_present(&number, 8) && unibin_acc_get_default_async() == 10);
    EXPECT(unibin_acc_wait_any(2, (int[]){SYNC, 10}) == 1 && number == 123456789 && unibin_acc_async_test(10) == 1);

    static int64_t many[300];
    for (int round = 1; round <= 2; round++)
        for (int queue = 0; queue < 300; queue++)
            OK(unibin_acc_parallel(D, queue, K(append), NULL,
                                   UNIBIN_ARGS(UNIBIN_INOUT(many + queue, 1), UNIBIN_VALUE(round))));
    OK(unibin_acc_wait_all());
    for (int queue = 0; queue < 300; queue++) EXPECT(many[queue] == 12);
    EXPECT(unibin_acc_async_test_all() == 1);
    REFUSED(unibin_acc_wait(-9), ARGUMENT, "not a queue");
}

static void globals(void) {
    int64_t totals[2], five = 5;
    int facts[4];
    int count = unibin_omp_get_num_devices();
    OK(unibin_write_global(1, "totals", 0, &five, 8));
    for (int device = -1; device < count; device++) {
        for (int i = 0; i < 2; i++) OK(unibin_launch(device, K(accumulate), 1, UNIBIN_ARGS()));
        OK(unibin_read_global(device, "totals", 0, totals, sizeof totals));
        EXPECT(totals[1] == (device == 1 ? 10 : 14));
        OK(unibin_launch(device, K(describe), 1, UNIBIN_ARGS(UNIBIN_OUT(facts, 4))));
        EXPECT(facts[0] == (device < 0 ? count : device) && facts[1] == count &&
               facts[2] == 3); /* UNIBIN_DEVICE_DEBUG */
    }
    REFUSED(unibin_write_global(0, "totals", 9, &five, 8), ARGUMENT, "has 16 bytes");
    REFUSED(unibin_read_global(0, "total", 0, &five, 8), NOT_FOUND, "the program has: totals");
}

int main(int argc, char **argv) {
    OK(unibin_init_args(&argc, argv));
    SCENE(portable);
    SCENE(mistakes);
    SCENE(omp_counts);
    SCENE(omp_routines);
    SCENE(omp_depend);
    SCENE(acc_counts);
    SCENE(acc_routines);
    SCENE(acc_between);
    SCENE(acc_queues);
    SCENE(globals);
}
