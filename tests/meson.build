wants_tests = get_option('tests').disable_auto_if(meson.is_subproject())
cmocka = dependency('cmocka', required: wants_tests, allow_fallback: true)
if not cmocka.found()
  parts += {'tests': 'no: ' + (wants_tests.disabled() ? 'turned off' : 'cmocka was not found')}
  subdir_done()
endif
parts += {'tests': 'yes'}

subdir('support')
subdir('fake-cuda')

# The environment of every test and benchmark, as a dictionary so that each can add to it.
test_env = {
  'DEVBUF_PLUGIN_PATH': '',
  'POCL_DEVICES': 'pthread pthread',
}
# Benchmarks measure the machine's own drivers; tests get the simulated one.
bench_env = test_env + {'POCL_DEVICES': 'pthread'}
test_depends = plugin_modules
if is_variable('fake_cuda')
  test_env += {'LD_LIBRARY_PATH': fake_cuda_dir}
  test_depends += fake_cuda
endif

# What holds on every backend is tested on each of these, by name and spec.
test_devices = {'six': 'six', 'cpu': 'cpu', 'cpu-strict': 'cpu?strict=on'}
if 'opencl' in plugins
  fs = import('fs')
  opencl_icd = get_option('opencl_test_icd')
  if opencl_icd == ''
    opencl_icd = '/etc/OpenCL/vendors/pocl.icd'
  else
    test_env += {'OCL_ICD_VENDORS': meson.current_build_dir() / 'plugins' / 'opencl'}
  endif
  # Only PoCL can be told to have a second device.
  has_pocl = fs.is_file(opencl_icd) and fs.name(opencl_icd) == 'pocl.icd'
  test_devices += {'opencl': 'opencl:0', 'opencl-discrete': 'opencl:@0@?zero_copy=off'.format(has_pocl ? 1 : 0)}
endif
if 'cuda' in plugins
  test_devices += {'cuda': 'cuda:0'}
endif
if 'vulkan' in plugins
  # Mesa's software driver. The loader sees no other, so a machine's GPU changes no test.
  lavapipe_icd = run_command('sh', '-c', 'ls /usr/share/vulkan/icd.d/lvp_icd*.json | head -n 1', check: false).stdout().strip()
  parts += {'vulkan tests': lavapipe_icd != '' ? 'yes' : 'no: lavapipe was not found'}
  if lavapipe_icd != '' and 'address' in get_option('b_sanitize')
    keep_loaded = shared_library('keep-lavapipe-loaded', 'plugins/vulkan/keep_loaded.c',
      link_args: ['-Wl,-z,nodelete', '-Wl,--no-as-needed,-lvulkan_lvp'])
    test_depends += keep_loaded
    configure_file(input: 'plugins/vulkan/fake_icd.json', output: 'lavapipe_icd.json',
      configuration: {'library': keep_loaded.full_path()})
    lavapipe_icd = meson.current_build_dir() / 'lavapipe_icd.json'
  endif
  test_env += {'VK_ICD_FILENAMES': lavapipe_icd != '' ? lavapipe_icd : '/nonexistent', 'NODEVICE_SELECT': '1'}
  if lavapipe_icd != ''
    test_devices += {'vulkan-discrete': 'vulkan:0?zero_copy=off'}
  endif
endif

subdir('core')
subdir('core/pool')
subdir('plugins/cpu')
subdir('plugins/opencl')
subdir('plugins/cuda')
subdir('plugins/vulkan')
subdir('plugins/remote')
subdir('libs/weights')
subdir('libs/message')
subdir('libs/allocator')
subdir('libs/onnxruntime')
subdir('libs/python')
subdir('tools/cli')
subdir('core/profile')
subdir('core/together')
subdir('examples')
subdir('docs')
subdir('benchmarks')
subdir('fuzz')
subdir('install')
