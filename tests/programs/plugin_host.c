/* Loads ./a.so and ./b.so, both built from plugin.c. It has no loader of its own. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#define CALL(library, name) ((int (*)(int *, int))dlsym(library, "plugin_" #name))

static int lines_of(const char *path) {
    FILE *file = fopen(path, "r");
    int count = 0;
    for (int c; (c = getc(file)) != EOF;) count += c == '\n';
    fclose(file);
    return count;
}

int main(void) {
    int items[4] = {0};
    void *a = dlopen("./a.so", RTLD_NOW);
    if (!a) return puts(dlerror()), 1;
    CALL(a, map)(items, 4);
    dlclose(a); /* it serves the process now, so it stays */

    size_t heap = 0;
    int mappings = 0;
    for (int round = 0; round < 1000; round++) {
        void *b = dlopen("./b.so", RTLD_NOW);
        if (CALL(b, add)(items, 4) != 7 || items[3] != 0) return 2;
        dlclose(b);
        if (dlopen("./b.so", RTLD_NOW | RTLD_NOLOAD)) return 3;
        /* The second round is the first to unload anything. */
        if (round == 1) mappings = lines_of("/proc/self/maps"), heap = mallinfo2().uordblks;
    }
    printf("%ld bytes, %d mappings\n", (long)(mallinfo2().uordblks - heap), lines_of("/proc/self/maps") - mappings);
    CALL(dlopen("./b.so", RTLD_NOW), unmap)(items, 4);
    return items[3] == 1000 ? 42 : 4;
}
