if 'opencl' not in plugins
  subdir_done()
endif

opencl_api = declare_dependency(dependencies: opencl,
  compile_args: ['-DCL_TARGET_OPENCL_VERSION=200', '-DCL_USE_DEPRECATED_OPENCL_1_2_APIS'])

opencl_runtime = declare_dependency(
  link_with: static_library('opencl-runtime', 'runtime.c', dependencies: [test_support, opencl_api]),
  dependencies: [test_support, opencl_api])
opencl_programs = {
  'example': executable('double_buffering', meson.project_source_root() / 'docs/examples/double_buffering.c',
    dependencies: [devbuf_dep, opencl]),
}
foreach name : ['driver_calls', 'driver_failures']
  opencl_programs += {name: executable('test_' + name, 'test_' + name + '.c', 'spy.c', 'spy_fixture.c',
    export_dynamic: true, dependencies: [test_support, dl, opencl_api], link_args: '-Wl,--no-as-needed')}
endforeach
foreach name : ['condition', 'devices', 'kernels', 'memory', 'no_device', 'overlap', 'platforms', 'stalled']
  opencl_programs += {name: executable('test_' + name, 'test_' + name + '.c', dependencies: [opencl_runtime, dl])}
endforeach

# The ICD loader is pointed at the build folder, which lists only the tested drivers. So a machine's GPU changes no test.
opencl_env = test_env + {
  'OCL_ICD_VENDORS': meson.current_build_dir(),
  'POCL_CACHE_DIR': meson.current_build_dir() / 'kernel-cache',
  'DEVBUF_TEST_DEVICE': 'opencl',
  'DEVBUF_TEST_ICD': opencl_icd,
}
opencl_kwargs = {'suite': 'opencl', 'depends': test_depends, 'timeout': 300, 'workdir': meson.project_source_root()}

test('opencl-no-platform', opencl_programs['no_device'], args: 'no OpenCL platform is installed',
  env: opencl_env + {'OCL_ICD_VENDORS': meson.current_source_dir()}, kwargs: opencl_kwargs)

test('opencl-imports', find_program('needs_only_1_2.sh'), args: plugins['opencl'], kwargs: opencl_kwargs)

has_driver = fs.is_file(opencl_icd)
parts += {'opencl tests on a driver': has_driver ? 'yes: ' + fs.name(opencl_icd) : 'no: ' + opencl_icd + ' was not found'}
if has_driver
  configure_file(input: opencl_icd, output: fs.name(opencl_icd), command: ['cat', '@INPUT@'], capture: true)
  discrete_env = {'DEVBUF_TEST_DEVICE': 'opencl?zero_copy=off'}
  basic_env = {'POCL_DEVICES': 'basic', 'DEVBUF_TEST_DEVICE': 'opencl?zero_copy=off'}
  # Each is a program, its arguments and its additions to the environment.
  opencl_runs = {
    # Meson's MALLOC_PERTURB_ would touch the gigabytes that this one only reserves.
    'devices': ['devices', [], {'POCL_MEMORY_LIMIT': '1', 'MALLOC_PERTURB_': '0'}],
    'driver-calls': ['driver_calls', [], {'POCL_MAX_PTHREAD_COUNT': '2'}],
    'driver-failures': ['driver_failures', [], {'POCL_MAX_PTHREAD_COUNT': '2'}],
    'memory': ['memory', [], {}],
    'memory-by-driver': ['memory', [], {'DEVBUF_TEST_DEVICE': 'opencl?put_threshold=0&get_threshold=0'}],
    'memory-discrete': ['memory', [], discrete_env],
    'overlap': ['overlap', [], {}],
    'overlap-discrete': ['overlap', [], discrete_env],
    'kernels': ['kernels', [], {}],
    'kernels-discrete': ['kernels', [], discrete_env],
    'kernels-unshared': ['kernels', [], {'DEVBUF_TEST_DEVICE': 'opencl?zero_copy=off&share_objects=off'}],
    'stalled': ['stalled', [], {}],
    'stalled-discrete': ['stalled', [], discrete_env],
    'condition-1.2': ['condition', '-cl-std=CL1.2', discrete_env],
    'condition-3.0': ['condition', '-cl-std=CL3.0', {}],
    'example': ['example', 'opencl:0', {}],
    'example-discrete': ['example', test_devices['opencl-discrete'], {}],
  }
  if has_pocl
    opencl_runs += {
      'no-device': ['no_device', 'no installed OpenCL platform has a device', {'POCL_DEVICES': 'none'}],
      'kernels-basic': ['kernels', [], basic_env],
    }
  endif
  foreach name, run : opencl_runs
    test('opencl-' + name, opencl_programs[run[0]], args: run[1], env: opencl_env + run[2], kwargs: opencl_kwargs)
  endforeach
  if has_pocl and is_variable('devbuf_cli')
    test('opencl-check-basic', devbuf_cli, args: ['check', 'opencl?zero_copy=off', '--quick'],
      env: opencl_env + basic_env, kwargs: opencl_kwargs)
  endif
endif

# Oclgrind's tests do not depend on the driver, so a build for another driver leaves them to the usual one.
if get_option('opencl_test_icd') != ''
  subdir_done()
endif
oclgrind = find_program('oclgrind', required: false)
parts += {'opencl tests on Oclgrind': oclgrind.found() ? 'yes' : 'no: oclgrind was not found'}
if not oclgrind.found()
  subdir_done()
endif

mistakes = executable('mistakes', 'mistakes.c', dependencies: opencl_runtime)
oclgrind_runs = {
  'kernel-report-fails': ['--expect', 'Invalid read', mistakes, 'a_kernel_overruns_its_source'],
  'call-report-fails': ['--expect', 'CL_INVALID_BUFFER_SIZE', mistakes, 'a_call_has_a_bad_argument'],
}
one_at_a_time = shared_module('one_at_a_time', 'one_at_a_time.c', dependencies: [threads, dl],
  override_options: 'b_sanitize=none')
foreach name : ['memory', 'overlap', 'kernels', 'condition', 'example']
  oclgrind_runs += {name: ['--preload', one_at_a_time, opencl_programs[name]]}
endforeach
if is_variable('devbuf_cli')
  oclgrind_runs += {'check': [devbuf_cli, 'check', 'opencl', '--quick']}
endif
foreach name, command : oclgrind_runs
  test('oclgrind-' + name, find_program('under_oclgrind.sh'), args: command, env: opencl_env, kwargs: opencl_kwargs)
endforeach

oclgrind_icd_library = fs.parent(oclgrind.full_path()) / '../lib/oclgrind/liboclgrind-rt-icd.so'
if has_pocl and fs.is_file(oclgrind_icd_library)
  subdir('both-drivers')
  test('opencl-platforms', opencl_programs['platforms'], env: opencl_env + {'OCL_ICD_VENDORS': both_drivers_dir},
    kwargs: opencl_kwargs)
endif
