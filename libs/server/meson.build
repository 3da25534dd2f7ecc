server_include = [core_include, plugins_include, libs_include]

# What both servers use.
server_base = declare_dependency(
  link_with: [
    static_library('server-base', 'listener.c', 'log.c', include_directories: server_include,
      dependencies: [devbuf_dep, threads]),
    remote_sockets,
  ],
  include_directories: server_include,
  dependencies: [devbuf_dep, threads])

# The server behind `devbuf hold`.
if is_variable('devbuf_weights_dep')
  holder_server = declare_dependency(
    link_with: static_library('holder', 'catalog_writer.c', 'holder.c', 'resident.c',
      dependencies: [server_base, devbuf_weights_dep]),
    dependencies: [server_base, devbuf_weights_dep])
endif

if 'remote' not in plugins
  subdir_done()
endif

# The server behind `devbuf serve`. It shares the wire format and the transports with the remote plugin.
remote_server = declare_dependency(
  link_with: [
    static_library('remote-server',
      'handles.c', 'quota.c', 'requests.c', 'server.c', 'service.c', 'session.c',
      include_directories: [core_include, plugins_include],
      dependencies: [server_base, openssl]),
    remote_shared,
  ],
  dependencies: [server_base, openssl])
