/* <string.h>, and the little of <stdlib.h> that needs no operating system. */
#define BYTES(pointer) ((const unsigned char *)(pointer))

/* Marks a copy as one that only one thread may do, as `ir/guards.rs` does in a program's own code. */
static void mark(void) { __asm__ volatile(""); }

WEAK void *memcpy(void *to, const void *from, size_t size) { return mark(), __builtin_memcpy(to, from, size); }
WEAK void *memmove(void *to, const void *from, size_t size) { return mark(), __builtin_memmove(to, from, size); }
WEAK void *memset(void *to, int byte, size_t size) { return mark(), __builtin_memset(to, byte, size); }

WEAK int memcmp(const void *a, const void *b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (BYTES(a)[i] != BYTES(b)[i]) return BYTES(a)[i] - BYTES(b)[i];
    return 0;
}

WEAK int bcmp(const void *a, const void *b, size_t size) { return memcmp(a, b, size); }

WEAK void *memchr(const void *bytes, int wanted, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (BYTES(bytes)[i] == (unsigned char)wanted) return (char *)bytes + i;
    return NULL;
}

WEAK size_t strnlen(const char *text, size_t most) {
    size_t length = 0;
    while (length < most && text[length]) length++;
    return length;
}

WEAK int strncmp(const char *a, const char *b, size_t most) {
    for (size_t i = 0; i < most; i++)
        if (a[i] != b[i] || !a[i]) return BYTES(a)[i] - BYTES(b)[i];
    return 0;
}

WEAK size_t strlen(const char *text) { return strnlen(text, SIZE_MAX); }
WEAK int strcmp(const char *a, const char *b) { return strncmp(a, b, SIZE_MAX); }
WEAK char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }
WEAK char *stpcpy(char *to, const char *from) { return strcpy(to, from) + strlen(from); }
WEAK char *strcat(char *to, const char *from) { return strcpy(to + strlen(to), from), to; }
WEAK char *strchr(const char *text, int wanted) { return memchr(text, wanted, strlen(text) + 1); }

WEAK char *strncpy(char *to, const char *from, size_t size) {
    size_t length = strnlen(from, size);
    memset(to + length, 0, size - length);
    return memcpy(to, from, length);
}

WEAK char *strncat(char *to, const char *from, size_t most) {
    size_t start = strlen(to), length = strnlen(from, most);
    ((char *)memcpy(to + start, from, length))[length] = 0;
    return to;
}

WEAK char *strrchr(const char *text, int wanted) {
    for (size_t i = strlen(text) + 1; i--;)
        if (text[i] == (char)wanted) return (char *)text + i;
    return NULL;
}

WEAK char *strstr(const char *text, const char *wanted) {
    for (size_t length = strlen(wanted);; text++) {
        if (!strncmp(text, wanted, length)) return (char *)text;
        if (!*text) return NULL;
    }
}

static size_t span(const char *text, const char *set, int is_in_set) {
    size_t length = 0;
    while (text[length] && (strchr(set, text[length]) != NULL) == is_in_set) length++;
    return length;
}

WEAK size_t strspn(const char *text, const char *set) { return span(text, set, 1); }
WEAK size_t strcspn(const char *text, const char *set) { return span(text, set, 0); }
WEAK char *strpbrk(const char *text, const char *set) { return *(text += span(text, set, 0)) ? (char *)text : NULL; }

WEAK int abs(int x) { return x < 0 ? -x : x; }
WEAK long labs(long x) { return x < 0 ? -x : x; }
WEAK long long llabs(long long x) { return x < 0 ? -x : x; }
WEAK void abort(void) { __builtin_trap(); }
WEAK void __cxa_pure_virtual(void) { abort(); }

/* What _FORTIFY_SOURCE calls. */
static void fit(size_t size, size_t room) {
    if (size > room) abort();
}

WEAK void *__memcpy_chk(void *to, const void *from, size_t size, size_t room) {
    return fit(size, room), memcpy(to, from, size);
}
WEAK void *__memmove_chk(void *to, const void *from, size_t size, size_t room) {
    return fit(size, room), memmove(to, from, size);
}
WEAK void *__memset_chk(void *to, int byte, size_t size, size_t room) {
    return fit(size, room), memset(to, byte, size);
}
WEAK char *__strncpy_chk(char *to, const char *from, size_t size, size_t room) {
    return fit(size, room), strncpy(to, from, size);
}
WEAK char *__strcpy_chk(char *to, const char *from, size_t room) {
    return fit(strlen(from) + 1, room), strcpy(to, from);
}
WEAK char *__stpcpy_chk(char *to, const char *from, size_t room) {
    return fit(strlen(from) + 1, room), stpcpy(to, from);
}
WEAK char *__strcat_chk(char *to, const char *from, size_t room) {
    return fit(strlen(to) + strlen(from) + 1, room), strcat(to, from);
}
WEAK char *__strncat_chk(char *to, const char *from, size_t most, size_t room) {
    return fit(strlen(to) + strnlen(from, most) + 1, room), strncat(to, from, most);
}
