/* Each scene of a test program is run by name, or all in turn. The program exits with 42. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), exit(2)))

struct scene {
    const char *name;
    void (*run)(void);
};

#define SCENE(name) {#name, name}
#define SCENES(...)                                                                      \
    int main(int argc, char **argv) {                                                    \
        const struct scene scenes[] = {__VA_ARGS__};                                     \
        int ran = 0;                                                                     \
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)                      \
            if (argc < 2 || !strcmp(argv[1], scenes[i].name)) scenes[i].run(), ran = 42; \
        return ran;                                                                      \
    }
