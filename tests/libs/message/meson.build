if not is_variable('devbuf_message_dep')
  subdir_done()
endif

message_helpers = static_library('message-helpers', 'helpers.c', 'model.c',
  dependencies: [test_support, devbuf_message_dep])
message_scenarios = static_library('message-scenarios',
  'ranks.c', 'failures.c', 'matching.c', 'ordering.c', 'transfers.c',
  dependencies: [test_support, devbuf_message_dep])
message_test = declare_dependency(link_with: message_helpers, dependencies: [test_support, devbuf_message_dep])
message_test_kwargs = {'env': test_env, 'depends': test_depends, 'timeout': 300}

# Rank 0's device, then the other ranks'.
device_pairs = ['cpu', 'cpu', 'cpu', 'cpu?strict=on', 'cpu?strict=on', 'six', 'six', 'cpu']
if 'opencl' in test_devices
  device_pairs += [test_devices['opencl'], test_devices['opencl-discrete']]
  device_pairs += [test_devices['opencl-discrete'], test_devices.get('cuda', 'six')]
endif
if 'cuda' in test_devices
  device_pairs += [test_devices['cuda'], test_devices['cuda']]
endif

example_dir = meson.project_source_root() / 'docs' / 'examples' / 'split-network'
has_example = 'opencl' in plugins

test('message-ranks', executable('on_threads', 'on_threads.c', link_with: message_scenarios, dependencies: message_test),
  args: device_pairs, suite: 'message', kwargs: message_test_kwargs)
test('message-local', executable('test_local', 'test_local.c', dependencies: message_test),
  suite: 'message', kwargs: message_test_kwargs)
test('message-lifetime', executable('test_lifetime', 'test_lifetime.c', dependencies: message_test),
  suite: 'message', kwargs: message_test_kwargs)

message_libraries = [libdevbuf_message.get_shared_lib()]
if is_variable('libdevbuf_mpi')
  message_libraries += libdevbuf_mpi.get_shared_lib()
endif
test('message-unload', executable('test_unload', 'test_unload.c', dependencies: [test_support, dl]),
  args: message_libraries, suite: 'message', kwargs: message_test_kwargs)

# The scaling benchmark uses these workloads too.
backlog_threads = declare_dependency(sources: files('backlog.c', 'backlog_threads.c'), dependencies: message_test)
test('message-scaling', executable('test_scaling', 'test_scaling.c', dependencies: backlog_threads),
  suite: 'message', kwargs: message_test_kwargs)
if has_example
  split_network = static_library('split-network', example_dir / 'network.c', example_dir / 'layer.c',
    dependencies: [devbuf_message_dep, opencl])
  test('message-example',
    executable('split-network-threads', example_dir / 'threads.c', link_with: split_network,
      dependencies: [devbuf_message_dep, threads]),
    suite: 'message', kwargs: message_test_kwargs)
endif

if not is_variable('devbuf_mpi_dep')
  subdir_done()
endif

mpirun = find_program('mpirun.sh')
mpi_test = [message_test, devbuf_mpi_dep]
test('mpi-ranks', mpirun,
  args: ['3', executable('on_mpi', 'on_mpi.c', link_with: message_scenarios, dependencies: mpi_test), device_pairs],
  suite: 'mpi', kwargs: message_test_kwargs)
backlog_mpi = declare_dependency(sources: files('backlog.c', 'backlog_mpi.c'), dependencies: mpi_test)
test('mpi-scaling', mpirun, args: ['1', executable('test_mpi_scaling', 'test_scaling.c', dependencies: backlog_mpi)],
  suite: 'mpi', kwargs: message_test_kwargs)
test_mpi_life = executable('test_mpi_life', 'test_mpi_life.c', dependencies: mpi_test)
foreach name : ['life', 'level']
  test('mpi-' + name, mpirun, args: ['2', test_mpi_life, name], suite: 'mpi', kwargs: message_test_kwargs)
endforeach
test('mpi-huge', mpirun, args: ['2', executable('test_mpi_huge', 'test_mpi_huge.c', dependencies: mpi_test)],
  suite: ['mpi', 'slow'], kwargs: message_test_kwargs)
if has_example
  test('mpi-example', mpirun,
    args: ['2', executable('split-network-mpi', example_dir / 'mpi.c', link_with: split_network,
      dependencies: devbuf_mpi_dep)],
    suite: 'mpi', kwargs: message_test_kwargs)
endif
