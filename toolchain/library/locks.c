/* OpenMP's locks. LLVM's library has only the simple ones, and only for NVIDIA. A lock is as large as a pointer. */
struct lock {
    uint32_t owner, depth;
};

static int try_lock(struct lock *lock) {
    uint32_t nobody = 0;
    if (!REPLACE(&lock->owner, &nobody, OWN_NUMBER())) return 0;
    FENCE();
    return 1;
}

WEAK void omp_init_lock(struct lock *lock) { STORE(&lock->owner, 0), STORE(&lock->depth, 0); }
WEAK void omp_init_lock_with_hint(struct lock *lock, int hint) { (void)hint, omp_init_lock(lock); }
WEAK void omp_destroy_lock(struct lock *lock) { (void)lock; }
WEAK int omp_test_lock(struct lock *lock) { return try_lock(lock); }
WEAK void omp_unset_lock(struct lock *lock) { FENCE(), STORE(&lock->owner, 0); }

WEAK void omp_set_lock(struct lock *lock) {
    while (!try_lock(lock)) PAUSE();
}

WEAK void omp_init_nest_lock(struct lock *lock) { omp_init_lock(lock); }
WEAK void omp_init_nest_lock_with_hint(struct lock *lock, int hint) { (void)hint, omp_init_lock(lock); }
WEAK void omp_destroy_nest_lock(struct lock *lock) { (void)lock; }

WEAK int omp_test_nest_lock(struct lock *lock) {
    return LOAD(&lock->owner) == OWN_NUMBER() || try_lock(lock) ? (int)++lock->depth : 0;
}

WEAK void omp_set_nest_lock(struct lock *lock) {
    while (!omp_test_nest_lock(lock)) PAUSE();
}

WEAK void omp_unset_nest_lock(struct lock *lock) {
    if (!--lock->depth) omp_unset_lock(lock);
}

/* clang lets one thread of a warp into a `critical` at a time, so here a thread waits only for other warps. */
WEAK void __kmpc_critical(const void *where, int32_t thread, struct lock *lock) {
    (void)where, (void)thread, omp_set_lock(lock);
}
WEAK void __kmpc_end_critical(const void *where, int32_t thread, struct lock *lock) {
    (void)where, (void)thread, omp_unset_lock(lock);
}
WEAK void __kmpc_critical_with_hint(const void *where, int32_t thread, struct lock *lock, uint32_t hint) {
    (void)hint, __kmpc_critical(where, thread, lock);
}
