/* The tests' backend of six callbacks, as a plugin. */
#include "support/six.h"

DEVBUF_PLUGIN(env)
{
    devbuf_callbacks callbacks = six_callbacks();
    return DEVBUF_INSTALL(env, "six", &callbacks);
}
