fixture = declare_dependency(
  link_whole: static_library('fixture',
    files('harness/fixture.c', 'harness/jobs.c', 'harness/makers.c', 'harness/model.c', 'harness/mock.c',
      'harness/mock_memory.c', 'harness/mock_streams.c'),
    dependencies: test_support),
  include_directories: include_directories('.'),
  dependencies: [test_support, dl])

subdir('modules')
subdir('share')

core_test_kwargs = {'depends': test_depends + test_modules, 'timeout': 300}

foreach topic : ['support', 'status', 'arguments', 'registry', 'plugins', 'morapi', 'specs', 'conditions', 'thresholds',
                 'files', 'host_copy', 'staging', 'fallbacks', 'streams', 'promises', 'threads', 'corners', 'addresses', 'notify', 'shortage', 'guest',
                 'shared_streams']
  program = executable('test_' + topic, 'test_' + topic + '.c', topic == 'morapi' ? morapi_backend : [],
    c_args: test_module_args, dependencies: fixture)
  test(topic, program, suite: 'core', env: test_env, kwargs: core_test_kwargs)
endforeach

core_devices = test_devices + {'mock': 'mock', 'mock-serial': 'mock-serial'}
if 'opencl' in plugins
  core_devices += {'opencl-unshared': 'opencl:0?zero_copy=off&share_objects=off'}
endif
peers = []
foreach name, spec : core_devices
  peers += spec
endforeach
every_device = executable('test_every_device',
  files('every-device/buffers.c', 'every-device/host_memory.c', 'every-device/native.c', 'every-device/transfers.c',
    'every-device/queues.c', 'every-device/queue_endings.c', 'every-device/ordering.c', 'every-device/load.c',
    'every-device/files.c', 'every-device/random.c'),
  dependencies: fixture)
foreach name, spec : core_devices
  test('on-' + name, every_device, suite: 'core',
    env: test_env + {'DEVBUF_TEST_DEVICE': spec, 'DEVBUF_TEST_PEERS': ' '.join(peers)}, kwargs: core_test_kwargs)
endforeach

# These read the core's private structs, so they link the static library, which finds no plugins beside itself.
inside_env = test_env + {'DEVBUF_PLUGIN_PATH': built_plugin_dir}
test('plan', executable('test_plan', 'test_plan.c', link_whole: libdevbuf.get_static_lib(), dependencies: fixture),
  suite: 'core', env: inside_env, kwargs: core_test_kwargs)
test('batch-plan',
  executable('test_batch_plan', 'test_batch_plan.c', link_whole: libdevbuf.get_static_lib(), dependencies: fixture),
  suite: 'core', env: inside_env, kwargs: core_test_kwargs)
random_programs = executable('test_random_programs', 'test_random_programs.c',
  link_whole: libdevbuf.get_static_lib(), dependencies: fixture)
foreach name, spec : core_devices
  test('random-programs-' + name, random_programs, suite: 'core', env: inside_env + {'DEVBUF_TEST_DEVICE': spec},
    kwargs: core_test_kwargs)
endforeach

test('host-alignment', executable('test_host_alignment', 'test_host_alignment.c', dependencies: test_support),
  suite: 'core', env: test_env, kwargs: core_test_kwargs)

# The simulated GPU is left out, so that the cpu plugin has only software drivers beside it.
test('auto', executable('test_auto', 'test_auto.c', dependencies: test_support),
  suite: 'core', env: test_env + {'LD_LIBRARY_PATH': ''}, depends: plugin_modules + test_modules)

event_loop = executable('event_loop', meson.project_source_root() / 'docs' / 'examples' / 'event_loop.c',
  dependencies: devbuf_dep)
foreach name : ['cpu', 'cpu-strict', 'opencl-discrete', 'cuda']
  if name in test_devices
    test('example-event-loop-' + name, event_loop, args: test_devices[name], suite: 'core', env: test_env,
      kwargs: core_test_kwargs)
  endif
endforeach

ranges = executable('test_ranges',
  files('ranges/fixture.c', 'ranges/reserved.c', 'ranges/sleep.c', 'ranges/failures.c', 'ranges/random.c',
    'pool/invariants.c'),
  include_directories: core_include, link_whole: libdevbuf.get_static_lib(), dependencies: fixture)
foreach name : ['cpu', 'cpu-strict', 'cuda', 'mock', 'mock-serial']
  if name in core_devices
    test('ranges-' + name, ranges, suite: 'core', env: inside_env + {'DEVBUF_TEST_DEVICE': core_devices[name]},
      kwargs: core_test_kwargs)
  endif
endforeach

test_dlpack = executable('test_dlpack', 'test_dlpack.c', dependencies: test_support)
foreach name, spec : test_devices
  test('dlpack-' + name, test_dlpack, suite: 'core', env: test_env + {'DEVBUF_TEST_DEVICE': spec},
    kwargs: core_test_kwargs)
endforeach

foreach topic : ['huge', 'endurance']
  test(topic, executable('test_' + topic, 'test_' + topic + '.c', dependencies: fixture),
    suite: 'slow', env: test_env, kwargs: core_test_kwargs)
endforeach

wrapped = []
foreach name : ['malloc', 'calloc', 'aligned_alloc', 'posix_memalign', 'realloc', 'strdup', 'free', 'mmap64', 'munmap',
                'mprotect', 'tsearch', 'pthread_create']
  wrapped += '-Wl,--wrap=' + name
endforeach
fail_once = files('harness/fail_once.c', 'harness/scarcity.c')
scarcity = executable('test_scarcity', 'test_scarcity.c', fail_once,
  objects: plugins['cpu'].extract_all_objects(recursive: false), link_whole: libdevbuf.get_static_lib(),
  c_args: test_module_args, link_args: wrapped, dependencies: [fixture, share_peer])
test('scarcity', scarcity, suite: 'core', env: test_env + {'DEVBUF_TEST_DEVICE': 'six'}, kwargs: core_test_kwargs)

example_plugin = shared_module('memfile', meson.project_source_root() / 'docs' / 'examples' / 'plugin.c',
  kwargs: test_module_kwargs)
if is_variable('devbuf_cli')
  test('example-plugin', devbuf_cli, args: ['check', 'memfile', '--quick', '--timeout=120', '--plugin', example_plugin],
    suite: 'core', env: test_env, kwargs: core_test_kwargs)
endif
