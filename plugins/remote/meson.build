# Addresses and sockets, which a holder of weights and its workers use too. They need no OpenSSL.
remote_socket_sources = files('address.c', 'error.c', 'input.c', 'socket.c')
remote_sockets = static_library('remote-sockets', remote_socket_sources,
  include_directories: [public_include, core_include],
  gnu_symbol_visibility: 'hidden',
  pic: true)

openssl = dependency('openssl', version: '>=3.0', method: 'pkg-config', required: get_option('remote'))
if not openssl.found()
  parts += {'remote': 'no: ' + (get_option('remote').disabled() ? 'turned off' : 'OpenSSL 3 was not found')}
  subdir_done()
endif
parts += {'remote': 'yes'}

# What both ends of a connection use.
remote_shared = static_library('remote-shared',
  'dial.c', 'fork_lock.c', 'framer.c', 'key.c', 'tls.c', 'tls_context.c', 'wire.c',
  link_with: remote_sockets,
  include_directories: [public_include, core_include],
  gnu_symbol_visibility: 'hidden',
  pic: true,
  dependencies: [openssl, threads])

plugins += {'remote': shared_module('devbuf-remote', 'connection.c', 'pipeline.c', 'plugin.c', 'window.c',
  link_with: remote_shared,
  dependencies: [openssl, threads],
  kwargs: plugin_kwargs)}
