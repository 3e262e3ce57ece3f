/* Loads and unloads ./liba.so many times, and checks that its globals start afresh and that nothing is left behind. */
#include <dlfcn.h>
#include <malloc.h>

#include "check.h"

int main(void) {
    size_t early = 0;
    for (int round = 0; round < 200; round++) {
        void *library = dlopen("./liba.so", RTLD_NOW);
        EXPECT(library);
        int (*a)(int) = (int (*)(int))dlsym(library, "a"), *value = dlsym(library, "a_value");
        EXPECT(a(0) == 1 && a(0) == 2 && PRESENT(value));
        dlclose(library);
        EXPECT(!PRESENT(value));
        if (round == 20) early = mallinfo2().uordblks;
    }
    printf("%ld\n", (long)(mallinfo2().uordblks - early));
    return 42;
}
