/* The little of ELF that both drivers read. Like real ones, they are given no length and trust the offsets. */
#include <string.h>

#include "sim.h"

static const Elf64_Shdr *sections(const Elf64_Ehdr *elf) {
    return (const Elf64_Shdr *)((const char *)elf + elf->e_shoff);
}

static const char *string(const Elf64_Ehdr *elf, unsigned table, unsigned offset) {
    return (const char *)elf + sections(elf)[table].sh_offset + offset;
}

size_t sim_elf_length(const Elf64_Ehdr *elf) {
    size_t after_sections = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
    size_t after_segments = elf->e_phoff + elf->e_phnum * sizeof(Elf64_Phdr);
    return after_sections > after_segments ? after_sections : after_segments;
}

const Elf64_Shdr *sim_elf_section(const Elf64_Ehdr *elf, const char *name) {
    for (const Elf64_Shdr *section = sections(elf); section < sections(elf) + elf->e_shnum; section++)
        if (!strcmp(string(elf, elf->e_shstrndx, section->sh_name), name)) return section;
    return NULL;
}

const Elf64_Sym *sim_elf_symbol(const Elf64_Ehdr *elf, const char *table, const char *name) {
    const Elf64_Shdr *section = sim_elf_section(elf, table);
    const Elf64_Sym *symbols = (const Elf64_Sym *)((const char *)elf + section->sh_offset);
    for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++)
        if (symbols[i].st_shndx && !strcmp(string(elf, section->sh_link, symbols[i].st_name), name)) return &symbols[i];
    return NULL;
}
