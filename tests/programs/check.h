/* Test programs exit with 42, so that one that does nothing fails. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unibin.h>

enum { PASSED = 42 };

#define EXPECT(condition)                                                                                  \
    ((condition) ? (void)0                                                                                 \
                 : (fprintf(stderr, "%s:%d: not so: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, \
                            unibin_last_error()),                                                          \
                    exit(2)))
#define OK(call) EXPECT((call) == UNIBIN_OK)
#define REFUSED(call, status, words) EXPECT((call) == UNIBIN_ERROR_##status && strstr(unibin_last_error(), words))
