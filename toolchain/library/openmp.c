/* The functions that clang calls, and the OpenMP routines, that LLVM's device library lacks. */

#ifdef BEFORE_LLVM_22
void __kmpc_parallel_51(const void *where, int32_t thread, int32_t condition, int32_t threads, int32_t binding,
                        void *body, void *wrapper, void **arguments, int64_t count);

/* The last parameter asks for an error if there are fewer threads than the clause says. */
__attribute__((always_inline)) void __kmpc_parallel_60(const void *where, int32_t thread, int32_t condition,
                                                       int32_t threads, int32_t binding, void *body, void *wrapper,
                                                       void **arguments, int64_t count, int32_t is_strict) {
    (void)is_strict;
    __kmpc_parallel_51(where, thread, condition, threads, binding, body, wrapper, arguments, count);
}
#endif

#ifdef __AMDGPU__
/* Until LLVM 21, clang defines this constant. The code that reads it only tells version 4 from later versions. */
__attribute__((weak)) CONSTANT int __oclc_ABI_version = 500;
#endif

/* ---- Allocators. Every memory space is the heap. Of the traits, only the alignment and the fallback count. ---- */

enum { NULL_ALLOCATOR, DEFAULT_ALLOCATOR, TRAIT_ALIGNMENT = 2, TRAIT_FALLBACK = 5, ABORT_FALLBACK = 13 };
/* The handle of an allocator that the program creates encodes its traits: the alignment from bit ALIGNMENT_SHIFT up,
 * and the fallback in the ABORTS bit. */
enum { ALIGNMENT_SHIFT = 16, ABORTS = 1 << 15 };

struct trait {
    int key;
    uintptr_t value;
};

/* The header just before each block that an allocator returns. */
struct allocation {
    void *start;
    size_t size;
};

WEAK uintptr_t omp_init_allocator(uintptr_t space, int count, const struct trait *traits) {
    uintptr_t alignment = 1, aborts = 0;
    (void)space;
    for (int i = 0; i < count; i++) {
        if (traits[i].key == TRAIT_ALIGNMENT && traits[i].value != UINTPTR_MAX) alignment = traits[i].value;
        if (traits[i].key == TRAIT_FALLBACK && traits[i].value == ABORT_FALLBACK) aborts = ABORTS;
    }
    return alignment << ALIGNMENT_SHIFT | aborts;
}

WEAK void omp_destroy_allocator(uintptr_t allocator) { (void)allocator; }
WEAK uintptr_t omp_get_default_allocator(void) { return DEFAULT_ALLOCATOR; }

WEAK void *omp_aligned_alloc(size_t alignment, size_t size, uintptr_t allocator) {
    if (alignment < allocator >> ALIGNMENT_SHIFT) alignment = allocator >> ALIGNMENT_SHIFT;
    if (alignment < sizeof(struct allocation)) alignment = sizeof(struct allocation);
    char *start = size && size < SIZE_MAX - alignment ? malloc(alignment + size) : NULL;
    if (!start && size && allocator & ABORTS) __builtin_trap();
    if (!start) return NULL;
    struct allocation *own = (struct allocation *)(start + alignment - (uintptr_t)start % alignment);
    own[-1] = (struct allocation){start, size};
    return own;
}

WEAK void omp_free(void *memory, uintptr_t allocator) {
    (void)allocator;
    if (memory) free(((struct allocation *)memory)[-1].start);
}

WEAK void *omp_aligned_calloc(size_t alignment, size_t count, size_t size, uintptr_t allocator) {
    void *memory =
        omp_aligned_alloc(alignment, __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size, allocator);
    return memory ? __builtin_memset(memory, 0, size) : NULL;
}

WEAK void *omp_alloc(size_t size, uintptr_t allocator) { return omp_aligned_alloc(1, size, allocator); }
WEAK void *omp_calloc(size_t count, size_t size, uintptr_t allocator) {
    return omp_aligned_calloc(1, count, size, allocator);
}

WEAK void *omp_realloc(void *old, size_t size, uintptr_t allocator, uintptr_t old_allocator) {
    void *memory = omp_alloc(size, allocator ? allocator : old_allocator);
    size_t had = old ? ((struct allocation *)old)[-1].size : 0;
    if (memory) __builtin_memcpy(memory, old, had < size ? had : size);
    if (memory || !size) omp_free(old, old_allocator);
    return memory;
}

WEAK void *__kmpc_alloc(int32_t thread, size_t size, uintptr_t allocator) {
    return (void)thread, omp_alloc(size, allocator);
}
WEAK void *__kmpc_aligned_alloc(int32_t thread, size_t alignment, size_t size, uintptr_t allocator) {
    return (void)thread, omp_aligned_alloc(alignment, size, allocator);
}
WEAK void __kmpc_free(int32_t thread, void *memory, uintptr_t allocator) { (void)thread, omp_free(memory, allocator); }
WEAK uintptr_t __kmpc_init_allocator(int32_t thread, uintptr_t space, int count, const struct trait *traits) {
    return (void)thread, omp_init_allocator(space, count, traits);
}
WEAK void __kmpc_destroy_allocator(int32_t thread, uintptr_t allocator) { (void)thread, (void)allocator; }

/* ---- Tasks. Each runs at once, on the thread that makes it. ---- */

WEAK int32_t __kmpc_omp_reg_task_with_affinity(const void *where, int32_t thread, void *task, int32_t count,
                                               void *list) {
    return (void)where, (void)thread, (void)task, (void)count, (void)list, 0;
}

WEAK void __kmpc_omp_taskwait_deps_51(const void *where, int32_t thread, int32_t count, void *list,
                                      int32_t unaliased_count, void *unaliased, int32_t has_nowait) {
    (void)where, (void)thread, (void)count, (void)list, (void)unaliased_count, (void)unaliased, (void)has_nowait;
}

/* kmp_taskred_input_t */
struct reduction {
    void *own, *original;
    size_t size;
    void *functions[3];
    uint32_t flags;
};

/* What one thread is reducing with the `task` modifier. A record with no owner can be taken again. */
struct reductions {
    struct reductions *next;
    const struct reduction *items;
    /* `depth` is the number of the owner's other records that this one is nested in. */
    uint32_t owner, count, depth;
};

enum { BUCKETS = 1021 };
static struct reductions *buckets[BUCKETS];

static struct reductions *first_from(struct reductions *record, uint32_t owner) {
    while (record && LOAD(&record->owner) != owner) record = LOAD(&record->next);
    return record;
}

#define FOR_RECORDS_OF(owner, record)                                                                              \
    for (struct reductions *record = LOAD(&buckets[OWN_NUMBER() % BUCKETS]); (record = first_from(record, owner)); \
         record = LOAD(&record->next))

static uint32_t own_depth(void) {
    uint32_t depth = 0;
    FOR_RECORDS_OF(OWN_NUMBER(), record) depth++;
    return depth;
}

/* A thread's tasks update that thread's variable directly, so they need no copies. */
WEAK void *__kmpc_taskred_init(int32_t thread, int32_t count, struct reduction *items) {
    return (void)thread, (void)count, items;
}

WEAK void *__kmpc_taskred_modifier_init(const void *where, int32_t thread, int32_t is_worksharing, int32_t count,
                                        struct reduction *items) {
    (void)where, (void)thread, (void)is_worksharing;
    struct reductions *record, **bucket = &buckets[OWN_NUMBER() % BUCKETS];
    uint32_t depth = own_depth();
    for (uint32_t nobody = 0;
         (record = first_from(LOAD(bucket), 0)) && !REPLACE(&record->owner, &nobody, OWN_NUMBER());)
        nobody = 0;
    if (!record) {
        if (!(record = malloc(sizeof *record))) __builtin_trap();
        record->owner = OWN_NUMBER(), record->next = LOAD(bucket);
        do FENCE();
        while (!REPLACE(bucket, &record->next, record));
    }
    record->items = items, record->count = (uint32_t)count, record->depth = depth;
    return items;
}

WEAK void __kmpc_task_reduction_modifier_fini(const void *where, int32_t thread, int32_t is_worksharing) {
    (void)where, (void)thread, (void)is_worksharing;
    uint32_t innermost = own_depth() - 1;
    FOR_RECORDS_OF(OWN_NUMBER(), record)
    if (record->depth == innermost) FENCE(), STORE(&record->owner, 0);
}

/* A task in another function may name the original, which all threads share. */
WEAK void *__kmpc_task_reduction_get_th_data(int32_t thread, void *group, void *variable) {
    (void)thread, (void)group;
    FOR_RECORDS_OF(OWN_NUMBER(), record)
    for (uint32_t i = 0; i < record->count; i++)
        if (record->items[i].original == variable) return record->items[i].own;
    return variable;
}
