/* A backend of the six callbacks and nothing else, so that every fallback of the core runs. */
#ifndef TESTS_SUPPORT_SIX_H
#define TESTS_SUPPORT_SIX_H

#include <devbuf/backend.h>

devbuf_callbacks six_callbacks(void);

#endif
