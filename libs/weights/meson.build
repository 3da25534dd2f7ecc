wants_weights = get_option('weights').require(jansson.found(), error_message: 'Jansson was not found')
if wants_weights.disabled()
  parts += {'weights': 'no: ' + (get_option('weights').disabled() ? 'turned off' : 'Jansson was not found')}
  subdir_done()
endif
parts += {'weights': 'yes'}

libdevbuf_weights = both_libraries('devbuf-weights',
  'dtype.c', 'file.c', 'gguf.c', 'index.c', 'json.c', 'load.c', 'model.c', 'open.c', 'paths.c', 'safetensors.c',
  include_directories: core_include,
  dependencies: [devbuf_dep, jansson],
  kwargs: library_kwargs)

devbuf_weights_dep = declare_dependency(link_with: libdevbuf_weights, dependencies: devbuf_dep)
meson.override_dependency('devbuf-weights', devbuf_weights_dep)
pkgconfig.generate(libdevbuf_weights, description: 'safetensors and GGUF files, loaded onto any devbuf device',
  requires: 'devbuf')
