/* OpenACC's routines, and the calls that its directives become. These files are one member of libunibin.a, which a
 * linker takes only if nothing before it has defined them. */
#ifndef UNIBIN_OPENACC_SHARED_H
#define UNIBIN_OPENACC_SHARED_H

#include <unibin/acc.h>
#include <unibin/openacc/openacc.h>

#include "../openmp/interface.h"

/* Ends the process with the loader's message, unless all is well. */
void unibin__acc_require(unibin_status status);
/* The loader's number for the current device, on which every file's `declare` variables are then present. */
int unibin__acc_current(void);
/* The same for another device of the current one's type. */
int unibin__acc_sibling(int number);

#endif
