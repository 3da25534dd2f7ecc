if get_option('message').disabled()
  get_option('mpi').require(false, error_message: 'it needs the option "message"')
  parts += {'message': 'no: turned off', 'mpi': 'no: it needs message'}
  subdir_done()
endif

# Each library has its own copy of these, so that neither exports anything but the API.
message_common = files('comm.c', 'deferred.c', 'mailbox.c', 'message.c', 'worker.c')
message_args = ['-fno-semantic-interposition']

libdevbuf_message = both_libraries('devbuf-message', message_common,
  'calls.c', 'local/create.c', 'local/group.c', 'local/transport.c',
  c_args: message_args,
  include_directories: core_include,
  dependencies: [devbuf_dep, threads],
  kwargs: library_kwargs)
devbuf_message_dep = declare_dependency(link_with: libdevbuf_message, dependencies: devbuf_dep)
meson.override_dependency('devbuf-message', devbuf_message_dep)
pkgconfig.generate(libdevbuf_message, description: 'Tagged messages between devbuf buffers', requires: 'devbuf')
parts += {'message': 'yes'}

mpi = dependency('mpi', language: 'c', required: false, include_type: 'system')
# Older versions of Meson know only Open MPI's and Intel's compiler wrappers.
if not mpi.found() or get_option('mpi').disabled()
  mpi = dependency('mpich', required: get_option('mpi'), include_type: 'system',
    not_found_message: 'Neither Open MPI nor MPICH was found')
endif
if not mpi.found()
  parts += {'mpi': 'no: ' + (get_option('mpi').disabled() ? 'turned off' : 'MPI was not found')}
  subdir_done()
endif

libdevbuf_mpi = both_libraries('devbuf-mpi', message_common,
  'mpi/create.c', 'mpi/envelopes.c', 'mpi/operation.c', 'mpi/payloads.c', 'mpi/pieces.c', 'mpi/progress.c',
  'mpi/receive.c', 'mpi/requests.c', 'mpi/send.c', 'mpi/shutdown.c', 'mpi/transport.c',
  c_args: message_args,
  include_directories: core_include,
  dependencies: [devbuf_dep, mpi, threads],
  kwargs: library_kwargs)
devbuf_mpi_dep = declare_dependency(link_with: libdevbuf_mpi, dependencies: [devbuf_message_dep, mpi])
meson.override_dependency('devbuf-mpi', devbuf_mpi_dep)
pkgconfig.generate(libdevbuf_mpi, description: 'Tagged messages between devbuf buffers, over MPI',
  requires: ['devbuf-message', 'devbuf'], libraries: mpi)
parts += {'mpi': 'yes'}
