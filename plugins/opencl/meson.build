opencl = dependency('OpenCL', required: get_option('opencl'))
if not opencl.found()
  parts += {'opencl': 'no: ' + (get_option('opencl').disabled() ? 'turned off' : 'the OpenCL ICD loader was not found')}
  subdir_done()
endif

plugins += {'opencl': shared_module('devbuf-opencl',
  'commands.c', 'device.c', 'discovery.c', 'errors.c', 'memory.c', 'plugin.c', 'stream.c',
  dependencies: [opencl, threads],
  kwargs: plugin_kwargs)}
parts += {'opencl': 'yes'}
