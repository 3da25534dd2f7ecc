if get_option('adapters').disabled()
  subdir_done()
endif

libdevbuf_onnxruntime = both_libraries('devbuf-onnxruntime', 'allocator.c', dependencies: devbuf_dep,
  kwargs: library_kwargs)

devbuf_onnxruntime_dep = declare_dependency(link_with: libdevbuf_onnxruntime, dependencies: devbuf_dep)
meson.override_dependency('devbuf-onnxruntime', devbuf_onnxruntime_dep)
pkgconfig.generate(libdevbuf_onnxruntime, description: 'An ONNX Runtime allocator on a devbuf pool', requires: 'devbuf')
