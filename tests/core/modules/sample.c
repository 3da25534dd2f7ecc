/* A plugin that installs the six-callback backend as "sample", and the ways in which such a plugin goes wrong. */
#include "support/six.h"

#include <stdlib.h>

#if defined(SAMPLE_NO_ENTRY)
#define devbuf_plugin_v1 some_other_function
#elif defined(SAMPLE_OTHER_ABI)
#define devbuf_plugin_v1 devbuf_plugin_v2
#endif

#ifdef SAMPLE_NEEDY
extern int absent_value;
DEVBUF_API int *sample_need = &absent_value;
#endif

#ifndef SAMPLE_NAME
#define SAMPLE_NAME "sample"
#endif

/* The test that counts releases looks this up. */
DEVBUF_API _Atomic int sample_releases;

static void release_state(void *state)
{
    sample_releases++;
    free(state);
}

static devbuf_status install(devbuf_env *env, const char *name)
{
    devbuf_callbacks table = six_callbacks();
    table.user = malloc(1);
    table.release_user = release_state;
    devbuf_status status = DEVBUF_INSTALL(env, name, &table);
    if (status != DEVBUF_OK)
        free(table.user);
    return status;
}

DEVBUF_PLUGIN(env)
{
    devbuf_backend_log(env, DEVBUF_LOG_INFO, "%s says hello", SAMPLE_NAME);
    devbuf_status status = install(env, SAMPLE_NAME);
#ifdef SAMPLE_HALF
    if (status == DEVBUF_OK)
        status = install(env, "second-half");
    if (status == DEVBUF_OK)
        status = devbuf_backend_fail(env, DEVBUF_ERR_DRIVER, "the firmware is too old");
#endif
    return status;
}
