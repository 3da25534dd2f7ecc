plugins += {'cpu': shared_module('devbuf-cpu', 'memory.c', 'plugin.c', 'rig.c', kwargs: plugin_kwargs)}
