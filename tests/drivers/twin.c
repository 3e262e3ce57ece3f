/* Computing by a twin: a host build of the image's source. The simulated HIP runtime does so. The twin of target
 * regions lacks what LLVM's device library adds, so those globals come from a copy of the image. */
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
    Elf64_Ehdr *image;
};

enum { MOST_WORDS = 16 };

/* A copy of its own gives each module its own globals. */
struct sim_code *sim_code_load(const void *image, int twin) {
    char path[64];
    if (twin < 0) return NULL;
    struct sim_code *code = malloc(sizeof *code);
    code->image = memcpy(malloc(sim_elf_length(image)), image, sim_elf_length(image));
    code->descriptor = memfd_create("twin", MFD_CLOEXEC);
    while (sendfile(code->descriptor, twin, NULL, 1 << 30) > 0) continue;
    snprintf(path, sizeof path, "/proc/self/fd/%d", code->descriptor);
    if (!(code->library = dlopen(path, RTLD_NOW))) abort();
    return code;
}

void sim_code_unload(struct sim_code *code) {
    dlclose(code->library);
    close(code->descriptor);
    free(code->image);
    free(code);
}

static void *symbol(struct sim_code *code, const char *prefix, const char *name) {
    char whole[512];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return dlsym(code->library, whole);
}

int sim_code_parameters(struct sim_code *code, const char *kernel, uint32_t layout[][2]) {
    const uint32_t *declared = symbol(code, "__unibin_params_", kernel);
    struct sim_layout region = {0};
    if (!declared && symbol(code, "", kernel) && sim_find_kernel(code->image, kernel, &region)) {
        for (unsigned i = 0; i < region.count; i++) layout[i][0] = layout[i][1] = 8;
        return region.count <= MOST_WORDS ? (int)region.count : -1;
    }
    if (!declared) return -1;
    memcpy(layout, declared + 1, declared[0] * sizeof *layout);
    return (int)declared[0];
}

uint64_t sim_code_global(struct sim_code *code, const char *name, size_t *size) {
    void *start = symbol(code, "", name), *entry;
    if (!start) {
        static uint64_t zeroed[64];
        const Elf64_Sym *own = sim_elf_symbol(code->image, ".dynsym", name);
        const Elf64_Shdr *section = (const Elf64_Shdr *)((char *)code->image + code->image->e_shoff) + own->st_shndx;
        *size = own->st_size;
        if (section->sh_type == SHT_NOBITS) return own->st_size <= sizeof zeroed ? (uint64_t)zeroed : 0;
        return (uint64_t)code->image + section->sh_offset + (own->st_value - section->sh_addr);
    }
    if (!dladdr1(start, &(Dl_info){0}, &entry, RTLD_DL_SYMENT)) return 0;
    *size = ((const Elf64_Sym *)entry)->st_size;
    return (uint64_t)start;
}

void sim_code_run(struct sim_code *code, const char *kernel, const uint32_t shape[7], const void *arguments,
                  const uint64_t allocations[][2], size_t count) {
    (void)allocations, (void)count;
    void (*trampoline)(const void *, uint32_t, uint32_t) = symbol(code, "__unibin_entry_", kernel);
    if (!trampoline) {
        struct sim_layout layout = {0};
        uint64_t w[MOST_WORDS] = {0};
        sim_find_kernel(code->image, kernel, &layout);
        memcpy(w, arguments, layout.count * sizeof *w);
        void (*region)(uint64_t, ...) = symbol(code, "", kernel);
        region(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15]);
        return;
    }
    for (uint32_t team = 0, teams = shape[0] * shape[1] * shape[2]; team < teams; team++)
        trampoline(arguments, team, teams);
}
