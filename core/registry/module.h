/* Opening a plugin's file. */
#ifndef CORE_REGISTRY_MODULE_H
#define CORE_REGISTRY_MODULE_H

#include <devbuf/status.h>

typedef devbuf_status dvb_plugin_fn(devbuf_env *env);

/* Finds the entry of the plugin at an absolute path, whose code then stays mapped for good: drivers keep pointers to
 * it. The last error of a failure does not repeat the path. */
devbuf_status dvb_module_open(const char *path, dvb_plugin_fn **out);

#endif
