if get_option('adapters').disabled()
  parts += {'PyTorch and CuPy hooks': 'no: turned off'}
  subdir_done()
endif

# It needs the CUDA plugin only when it runs.
parts += {'PyTorch and CuPy hooks': 'yes'}
libdevbuf_allocator = shared_library('devbuf-allocator', 'allocator.c', 'tags.c',
  include_directories: core_include,
  c_args: '-fexceptions', # devbuf_torch_malloc_or_throw unwinds through its own frames
  dependencies: [devbuf_dep, threads, dl],
  kwargs: library_kwargs)
allocator_dep = declare_dependency(link_with: libdevbuf_allocator, dependencies: devbuf_dep)
meson.override_dependency('devbuf-allocator', allocator_dep)
pkgconfig.generate(libdevbuf_allocator, description: 'The allocator hooks of PyTorch and CuPy, on devbuf\'s pool',
  requires: libdevbuf)
allocator_module = files('devbuf_allocator.py')
install_data(allocator_module, install_dir: get_option('datadir') / 'devbuf')
