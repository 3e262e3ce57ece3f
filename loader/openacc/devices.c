/* Counting, choosing and describing devices. A CPU device that works in place counts as the host. */
#include <unistd.h>

#include "shared.h"

void unibin__acc_require(unibin_status status) {
    if (status == UNIBIN_OK) return;
    fflush(NULL);
    fprintf(stderr, "unibin: error: %s\n", unibin_last_error());
    _exit(EXIT_FAILURE);
}

static struct unibin_acc_directive current(void) {
    struct unibin_acc_directive directive = {0};
    unibin__acc_require(unibin_llvm_acc_start(&directive));
    return directive;
}

int unibin__acc_current(void) { return current().device; }

static unibin_device_info info_of(int device) {
    unibin_device_info info;
    unibin__acc_require(unibin_get_device_info(device, &info));
    return info;
}

static acc_device_t type_of(int device) {
    int is_in_place = 0;
    unibin_device_type type = info_of(device).type;
    if (type == UNIBIN_TYPE_NVIDIA) return acc_device_nvidia;
    if (type == UNIBIN_TYPE_AMD) return acc_device_radeon;
    unibin__acc_require(unibin_llvm_is_in_place(device, &is_in_place));
    return is_in_place ? acc_device_host : acc_device_cpu;
}

acc_device_t acc_get_device_type(void) { return type_of(unibin__acc_current()); }

static acc_device_t resolved(acc_device_t type) {
    return type == acc_device_default || type == acc_device_current || type == acc_device_none ? acc_get_device_type()
                                                                                               : type;
}

static int is_of_type(int device, acc_device_t type) {
    return type == acc_device_not_host ? type_of(device) != acc_device_host : type_of(device) == type;
}

/* Counts the devices of a type that come before device `end`, or all of them if that is -1. If one of them has `number`
 * within the type, it is stored in `*device`. */
static int count(acc_device_t type, int end, int number, int *device) {
    int all = 0, found = 0;
    unibin__acc_require(unibin_llvm_count_devices(&all));
    for (int each = 0; each < all && each != end; each++)
        if (is_of_type(each, type) && found++ == number) *device = each;
    return found;
}

int acc_get_num_devices(acc_device_t type) {
    if (type == acc_device_none) return 0;
    type = resolved(type);
    return type == acc_device_host ? 1 : count(type, -1, -1, NULL);
}

/* The loader's number for a device of a type, or UNIBIN_NO_NUMBER if there is no such device. */
static int find(acc_device_t type, int number) {
    int device = UNIBIN_NO_NUMBER;
    type = resolved(type);
    if (type == acc_device_host) return acc_get_device_type() == type ? unibin__acc_current() : UNIBIN_HOST;
    count(type, -1, number, &device);
    return device;
}

int acc_get_device_num(acc_device_t type) {
    int device = 0;
    type = resolved(type);
    if (type == acc_device_host) return 0;
    if (!acc_get_num_devices(type)) return -1;
    unibin__acc_current();
    unibin_device_type kind = type == acc_device_not_host ? UNIBIN_TYPE_NOT_HOST : info_of(find(type, 0)).type;
    unibin__acc_require(unibin_find_device(kind, -1, &device));
    return count(type, device, -1, NULL);
}

static void warn_once(const char *what) {
    static int has_warned;
    if (__atomic_exchange_n(&has_warned, 1, __ATOMIC_RELAXED)) return;
    fprintf(stderr, "unibin: warning: the program asks for %s that is not here, and runs on %s\n", what,
            info_of(unibin__acc_current()).name);
}

/* A type or a number that is not here gives only a warning. Programs name one vendor out of habit, or count from 1 as
 * those for PGI's compiler once did, and their users want them to run on whatever the machine has. */
void acc_set_device_num(int number, acc_device_t type) {
    int all = acc_get_num_devices(resolved(type));
    if (all) unibin__acc_require(unibin_set_default_device(find(type, number < 0 ? 0 : number % all)));
    if (!all || (number >= all && resolved(type) != acc_device_host))
        warn_once(all ? "a device number" : "a type of device");
}

/* A number that is too large means the same device here as it does for acc_set_device_num. */
int unibin__acc_sibling(int number) {
    int all = acc_get_num_devices(acc_device_current);
    int device = find(acc_device_current, number < 0 ? 0 : number % all);
    unibin__acc_require(unibin_llvm_find_device(device, &device));
    if (number >= all && acc_get_device_type() != acc_device_host) warn_once("a device number");
    return device;
}

void acc_set_device_type(acc_device_t type) {
    if (type == acc_device_default) unibin__acc_require(unibin_set_default_device(UNIBIN_DEFAULT));
    else acc_set_device_num(acc_get_device_num(type), type);
}

void acc_init_device(int number, acc_device_t type) {
    acc_set_device_num(number, type);
    unibin__acc_require(unibin_init_device(unibin__acc_current()));
}

void acc_init(acc_device_t type) { acc_init_device(acc_get_device_num(type), type); }

void acc_shutdown_device(int number, acc_device_t type) {
    int device = find(type, number);
    if (device != UNIBIN_NO_NUMBER) unibin__acc_require(unibin_acc_wait_queues(device, UNIBIN_ACC_SYNC, NULL, 0));
}

void acc_shutdown(acc_device_t type) {
    for (int number = acc_get_num_devices(resolved(type)); number--;) acc_shutdown_device(number, type);
}

void unibin_acc_start_devices(int type, int number) { number < 0 ? acc_init(type) : acc_init_device(number, type); }
void unibin_acc_stop_devices(int type, int number) {
    number < 0 ? acc_shutdown(type) : acc_shutdown_device(number, type);
}
void unibin_acc_choose_device(int type, int has_number, int number) {
    has_number ? acc_set_device_num(number, type) : acc_set_device_type(type);
}

int acc_on_device(acc_device_t type) { return type == acc_device_host; }

size_t acc_get_property(int number, acc_device_t type, acc_device_property_t property) {
    int device = find(type, number);
    size_t bytes = 0;
    if (device == UNIBIN_NO_NUMBER) return 0;
    if (property == acc_property_memory) return info_of(device).memory;
    if (property == acc_property_shared_memory_support) return type_of(device) == acc_device_host;
    if (property == acc_property_free_memory) unibin__acc_require(unibin_llvm_get_free_memory(device, &bytes));
    return bytes;
}

const char *acc_get_property_string(int number, acc_device_t type, acc_device_property_t property) {
    int device = find(type, number);
    if (device == UNIBIN_NO_NUMBER) return NULL;
    unibin_device_info info = info_of(device);
    if (property == acc_property_vendor)
        return info.type == UNIBIN_TYPE_NVIDIA ? "NVIDIA" : info.type == UNIBIN_TYPE_AMD ? "AMD" : "unibin";
    return property == acc_property_name ? info.name : property == acc_property_driver ? info.driver : NULL;
}
