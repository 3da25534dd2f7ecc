# Every feature at once, on every backend: a soak, a model, and a request in which everything fails once.
together_kwargs = core_test_kwargs + {'suite': 'together'}
workload = declare_dependency(
  link_with: static_library('workload', 'workload.c', include_directories: '..', dependencies: test_support),
  dependencies: [fixture, share_peer])

programs = {'soak': executable('test_soak', 'test_soak.c', dependencies: workload)}
if is_variable('profile_fixture')
  programs += {'model': executable('test_model', 'test_model.c', link_with: cli_runner,
    dependencies: [fixture, share_peer, profile_fixture])}
endif

has_server = 'remote' in plugins and is_variable('devbuf_cli')
with_server = find_program('with_server.sh')
foreach topic, program : programs
  foreach name : ['cpu', 'cpu-strict', 'cuda', 'opencl-discrete', 'vulkan-discrete']
    if name in test_devices
      test(topic + '-' + name, program, env: test_env + {'DEVBUF_TEST_DEVICE': test_devices[name]},
        kwargs: together_kwargs)
    endif
  endforeach
  if has_server
    test(topic + '-remote', with_server, args: [devbuf_cli, program], env: test_env, kwargs: together_kwargs)
  endif
endforeach

# For each plugin: the sources that fail its driver, what they and the plugin need, and its environment.
faults = {'cpu': [files('faults_cpu.c'), [], {'DEVBUF_TEST_DEVICE': 'cpu'}]}
if 'cuda' in plugins
  faults += {'cuda': [files('faults_cuda.c'), declare_dependency(link_with: fake_cuda, dependencies: cuda_headers),
    {'DEVBUF_TEST_DEVICE': 'cuda:0'}]}
endif
if 'opencl' in plugins
  faults += {'opencl': [files('faults_opencl.c', '../../plugins/opencl/spy.c'), opencl_api,
    {'DEVBUF_TEST_DEVICE': test_devices['opencl-discrete']}]}
endif
if is_variable('fake_vulkan')
  faults += {'vulkan': [files('faults_vulkan.c'), declare_dependency(link_with: fake_vulkan, dependencies: vulkan_headers),
    fake_env + {'DEVBUF_TEST_DEVICE': 'vulkan:0', 'FAKE_VULKAN_GPU': 'discrete'}]}
endif
if has_server
  faults += {'remote': [[], remote_server, {}]}
endif
# The OpenCL spy finds the driver with dlsym, so the linker must be told to keep that.
foreach name, needs : faults
  program = executable('test_faults_' + name, 'faults.c', fail_once, needs[0],
    objects: plugins[name].extract_all_objects(recursive: false), link_whole: libdevbuf.get_static_lib(),
    link_args: wrapped + ['-Wl,--no-as-needed'], dependencies: [workload, needs[1]])
  test('faults-' + name, name == 'remote' ? with_server : program, args: name == 'remote' ? [devbuf_cli, program] : [],
    env: test_env + needs[2] + {'DEVBUF_PLUGIN_PATH': built_plugin_dir}, kwargs: together_kwargs)
endforeach
