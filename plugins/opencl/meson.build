opencl = dependency('OpenCL', required: get_option('opencl'))
if not opencl.found()
  parts += {'opencl': 'no: ' + (get_option('opencl').disabled() ? 'turned off' : 'the OpenCL ICD loader was not found')}
  subdir_done()
endif

plugins += {'opencl': shared_module('devbuf-opencl',
  'batch.c', 'commands.c', 'context.c', 'destructor_wait.c', 'device.c', 'discovery.c', 'errors.c', 'loss.c',
  'memory.c', 'overlap.c', 'plugin.c', 'queue.c', 'stream.c', 'stream_pool.c', 'svm.c',
  dependencies: [opencl, threads, dl],
  kwargs: plugin_kwargs)}
parts += {'opencl': 'yes'}
