if 'remote' not in plugins
  subdir_done()
endif

# The server behind `devbuf serve`. It shares the wire format and the transports with the remote plugin.
remote_server = declare_dependency(
  link_with: [
    static_library('remote-server',
      'handles.c', 'listener.c', 'log.c', 'quota.c', 'requests.c', 'server.c', 'service.c', 'session.c',
      include_directories: [core_include, plugins_include],
      dependencies: [devbuf_dep, openssl, threads]),
    remote_shared,
  ],
  include_directories: [core_include, plugins_include, libs_include],
  dependencies: [devbuf_dep, openssl, threads])
