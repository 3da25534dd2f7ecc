plugins += {'cpu': shared_module('devbuf-cpu',
  'device.c', 'faults.c', 'memory.c', 'object.c', 'options.c', 'pages.c', 'plugin.c', 'range.c', 'sharing.c',
  'slab.c',
  dependencies: threads,
  kwargs: plugin_kwargs)}
