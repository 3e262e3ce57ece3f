/* What flang calls for the statements and the intrinsics of ordinary loops. */
_Noreturn void __assert_fail(const char *condition, const char *file, unsigned line, const char *function);

enum { DERIVED_TYPE = 42 };

/* CFI_cdesc_t */
struct descriptor {
    char *start;
    size_t element_size;
    int version;
    unsigned char rank;
    signed char type;
    unsigned char attribute, extra;
    struct {
        long lower, extent, stride;
    } dimensions[];
};

static size_t count_elements(const struct descriptor *array) {
    size_t count = 1;
    for (int i = 0; i < array->rank; i++) count *= (size_t)array->dimensions[i].extent;
    return count;
}

static char *element(const struct descriptor *array, size_t number) {
    char *address = array->start;
    for (int i = 0; i < array->rank; number /= (size_t)array->dimensions[i++].extent)
        address += (long)(number % (size_t)array->dimensions[i].extent) * array->dimensions[i].stride;
    return address;
}

/* Returns the lowest address of an array's bytes, or with `is_upper` the address just past the highest. */
static char *bound(const struct descriptor *array, int is_upper) {
    char *address = array->start + (is_upper ? array->element_size : 0);
    for (int i = 0; i < array->rank; i++) {
        long distance = (array->dimensions[i].extent - 1) * array->dimensions[i].stride;
        if ((distance > 0) == is_upper) address += distance;
    }
    return address;
}

WEAK void _FortranAAssign(struct descriptor *to, const struct descriptor *from, const char *file, int line) {
    int has_its_shape = to->start != NULL && to->element_size == from->element_size;
    for (int i = 0; i < from->rank; i++) has_its_shape &= to->dimensions[i].extent == from->dimensions[i].extent;
    if (!has_its_shape) __assert_fail("the two sides have one shape and length", file, (unsigned)line, "assignment");
    if (to->type == DERIVED_TYPE) __assert_fail("its type is intrinsic", file, (unsigned)line, "assignment");
    size_t count = count_elements(to), size = to->element_size;
    char *copy = NULL;
    if (count && bound(to, 0) < bound(from, 1) && bound(from, 0) < bound(to, 1)) {
        if (!(copy = malloc(count * size))) __assert_fail("the heap has room", file, (unsigned)line, "assignment");
        for (size_t i = 0; i < count; i++) memmove(copy + i * size, element(from, i), size);
    }
    for (size_t i = 0; i < count; i++) memmove(element(to, i), copy ? copy + i * size : element(from, i), size);
    if (copy) free(copy);
}

WEAK void _FortranAAssignTemporary(struct descriptor *to, const struct descriptor *from, const char *file, int line) {
    _FortranAAssign(to, from, file, line);
}

/* A GPU cannot end the process with a status, so it fails the region. */
WEAK void _FortranAStopStatement(int code, _Bool is_error, _Bool is_quiet) {
    (void)code, (void)is_quiet;
    __assert_fail(is_error ? "no ERROR STOP is reached" : "no STOP is reached", "Fortran", 0, "a region");
}

WEAK void _FortranAStopStatementText(const char *text, size_t length, _Bool is_error, _Bool is_quiet) {
    /* Flang passes a host address for the text, so the device cannot print it. */
    (void)text, (void)length;
    _FortranAStopStatement(0, is_error, is_quiet);
}

WEAK void _FortranAReportFatalUserError(const char *text, const char *file, int line) {
    __assert_fail(text, file, (unsigned)line, "a region");
}

#define REMAINDERS(real, f, kind)                                                     \
    WEAK real _FortranAModReal##kind(real a, real p, const char *file, int line) {    \
        return (void)file, (void)line, __unibin_fmod##f(a, p);                        \
    }                                                                                 \
    WEAK real _FortranAModuloReal##kind(real a, real p, const char *file, int line) { \
        real rest = _FortranAModReal##kind(a, p, file, line);                         \
        return rest != 0 && (rest < 0) != (p < 0) ? rest + p : rest;                  \
    }
REMAINDERS(float, f, 4)
REMAINDERS(double, , 8)
