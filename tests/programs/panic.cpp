// Makes the loader panic, and checks that it goes on working, as do the program's own exceptions.
#include "basic.h"

extern "C" int pthread_attr_init(pthread_attr_t *) { return 1; }

int main() {
    int item = 1;
    REFUSED(unibin_acc_parallel(D, 1, K(nothing), nullptr, nullptr, 0), INTERNAL, "a fault of its own");
    OK(add(D, &item, 1, 40));
    try {
        throw item;
    } catch (int caught) {
        return caught + 1;
    }
}
