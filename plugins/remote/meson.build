openssl = dependency('openssl', version: '>=3.0', method: 'pkg-config', required: get_option('remote'))
if not openssl.found()
  parts += {'remote': 'no: ' + (get_option('remote').disabled() ? 'turned off' : 'OpenSSL 3 was not found')}
  subdir_done()
endif
parts += {'remote': 'yes'}

# What both ends of a connection use.
remote_shared = static_library('remote-shared',
  'address.c', 'dial.c', 'error.c', 'fork_lock.c', 'framer.c', 'input.c', 'key.c',
  'socket.c', 'tls.c', 'tls_context.c', 'wire.c',
  include_directories: [public_include, core_include],
  gnu_symbol_visibility: 'hidden',
  pic: true,
  dependencies: [openssl, threads])

plugins += {'remote': shared_module('devbuf-remote', 'connection.c', 'pipeline.c', 'plugin.c', 'window.c',
  link_with: remote_shared,
  dependencies: [openssl, threads],
  kwargs: plugin_kwargs)}
