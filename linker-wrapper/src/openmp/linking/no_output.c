/* Linked into AMD images that print. LLVM's device library may refer to these, which only LLVM's own runtime serves. */
void *stdout;

int rpc_fprintf(void *stream, const char *format, void *arguments, unsigned long size) {
    (void)stream, (void)format, (void)arguments, (void)size;
    return -1;
}
