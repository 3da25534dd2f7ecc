if get_option('weights').disabled()
  parts += {'weights': 'no: turned off'}
  subdir_done()
endif
has_cpp = add_languages('cpp', required: get_option('weights'), native: false)
rapidjson = dependency('RapidJSON', required: get_option('weights'), allow_fallback: true, include_type: 'system')
if not (has_cpp and rapidjson.found())
  parts += {'weights': 'no: ' + (has_cpp ? 'RapidJSON' : 'a C++ compiler') + ' was not found'}
  subdir_done()
endif
parts += {'weights': 'yes'}

# Exceptions, type information and the sanitizer check that uses it would each need the C++ runtime.
without_cpp_runtime = meson.get_compiler('cpp').get_supported_arguments(
  '-fno-exceptions', '-fno-rtti', '-fno-sanitize=function')

# A worker connects with the remote plugin's socket code. In a static library its names need the project's prefix.
socket_renames = []
foreach name : ['address_of_path', 'address_parse', 'address_set_port', 'address_try', 'error_set', 'error_set_errno',
                'path_expand', 'socket_check_owner', 'socket_connect', 'socket_discard', 'socket_stream', 'socket_tune',
                'timeout_parse']
  socket_renames += '-Dremote_@0@=dvb_remote_@0@'.format(name)
endforeach

libdevbuf_weights = both_libraries('devbuf-weights',
  'atomic_file.c', 'attach.c', 'candidates.c', 'catalog.c', 'connect.c', 'dtype.c', 'file.c', 'file_buffers.c',
  'folder.c', 'gguf.c', 'gguf_cursor.c', 'gguf_layout.c', 'held.c', 'index.c', 'json.c', 'json_parser.cpp', 'load.c',
  'metadata.c', 'model.c', 'model_files.c', 'open.c', 'options.c', 'paths.c', 'safetensors.c', 'save.c', 'shard.c',
  'slice.c', 'value.c',
  remote_socket_sources,
  include_directories: [core_include, plugins_include],
  c_args: socket_renames,
  cpp_args: without_cpp_runtime,
  link_language: 'c',
  dependencies: [devbuf_dep, rapidjson, threads],
  kwargs: library_kwargs)

devbuf_weights_dep = declare_dependency(link_with: libdevbuf_weights, dependencies: devbuf_dep)
meson.override_dependency('devbuf-weights', devbuf_weights_dep)
pkgconfig.generate(libdevbuf_weights, description: 'safetensors and GGUF files, loaded onto any devbuf device',
  requires: 'devbuf')
