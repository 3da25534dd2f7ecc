if not is_variable('cuda_headers')
  subdir_done()
endif

# -Bsymbolic keeps its own calls inside it, wherever a real driver is loaded too.
fake_cuda = shared_library('cuda',
  'capture.c', 'context.c', 'control.c', 'copy.c', 'event.c', 'graph.c', 'green.c', 'kernel.c', 'lookup.c', 'memory.c',
  'stream.c', 'virtual.c',
  soversion: '1',
  include_directories: [public_include, core_include],
  link_args: '-Wl,-Bsymbolic',
  dependencies: [cuda_headers, threads])
fake_cuda_dir = meson.current_build_dir()

subdir('hidden')
