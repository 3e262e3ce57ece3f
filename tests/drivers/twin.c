/* Computing by a twin: a host build of the image's source. The simulated HIP runtime does so. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "sim.h"

struct sim_code {
    void *library;
    int descriptor;
};

/* A copy of its own gives each module its own globals. */
struct sim_code *sim_code_load(const void *image, int twin) {
    char path[64];
    (void)image;
    if (twin < 0) return NULL;
    struct sim_code *code = malloc(sizeof *code);
    code->descriptor = memfd_create("twin", MFD_CLOEXEC);
    while (sendfile(code->descriptor, twin, NULL, 1 << 30) > 0) continue;
    snprintf(path, sizeof path, "/proc/self/fd/%d", code->descriptor);
    if (!(code->library = dlopen(path, RTLD_NOW))) abort();
    return code;
}

void sim_code_unload(struct sim_code *code) {
    dlclose(code->library);
    close(code->descriptor);
    free(code);
}

static void *symbol(struct sim_code *code, const char *prefix, const char *name) {
    char whole[512];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return dlsym(code->library, whole);
}

int sim_code_parameters(struct sim_code *code, const char *kernel, uint32_t layout[][2]) {
    const uint32_t *declared = symbol(code, "__unibin_params_", kernel);
    if (!declared) return -1;
    memcpy(layout, declared + 1, declared[0] * sizeof *layout);
    return (int)declared[0];
}

uint64_t sim_code_global(struct sim_code *code, const char *name, size_t *size) {
    void *start = symbol(code, "", name), *entry;
    if (!start || !dladdr1(start, &(Dl_info){0}, &entry, RTLD_DL_SYMENT)) return 0;
    *size = ((const Elf64_Sym *)entry)->st_size;
    return (uint64_t)start;
}

void sim_code_run(struct sim_code *code, const char *kernel, const uint32_t shape[7], const void *arguments,
                  const uint64_t allocations[][2], size_t count) {
    (void)allocations, (void)count;
    void (*trampoline)(const void *, uint32_t, uint32_t) = symbol(code, "__unibin_entry_", kernel);
    for (uint32_t team = 0, teams = shape[0] * shape[1] * shape[2]; team < teams; team++)
        trampoline(arguments, team, teams);
}
