if 'vulkan' not in plugins
  subdir_done()
endif

vulkan_kwargs = {'suite': 'vulkan', 'depends': test_depends, 'timeout': 300}
vulkan_env = test_env + {'DEVBUF_TEST_DEVICE': 'cpu'}

test('vulkan-no-driver', executable('test_vulkan_no_driver', 'test_no_driver.c', dependencies: fixture),
  env: vulkan_env + {'VK_ICD_FILENAMES': '/nonexistent'}, kwargs: vulkan_kwargs)
if lavapipe_icd == '' or not vulkan_loader.found()
  subdir_done()
endif

# With the settings in this folder, any message of the validation layer ends the program.
validation = {}
has_validation = import('fs').is_file('/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json')
parts += {'vulkan validation': has_validation ? 'yes' : 'no: the validation layer was not found'}
# TSan cannot see the layer's atomic reference counts, and so reports races between the layer's own threads.
if get_option('b_sanitize') == 'thread'
  has_validation = false
  parts += {'vulkan validation': 'no: this build has TSan'}
endif
if has_validation
  validation = {
    'VK_INSTANCE_LAYERS': 'VK_LAYER_KHRONOS_validation',
    'VK_LAYER_SETTINGS_PATH': meson.current_source_dir() / 'vk_layer_settings.txt',
  }
endif

fake_vulkan = shared_library('fake-vulkan', 'fake.c', 'fake_memory.c', 'fake_queues.c',
  include_directories: core_include, dependencies: [vulkan_headers, threads, dl], link_args: '-Wl,-z,nodelete')
configure_file(input: 'fake_icd.json', output: 'fake_icd.json', configuration: {'library': fake_vulkan.full_path()})
fake_env = vulkan_env + {'VK_ICD_FILENAMES': meson.current_build_dir() / 'fake_icd.json'}
fake_kwargs = vulkan_kwargs + {'depends': test_depends + [fake_vulkan]}

vulkan_runtime = declare_dependency(sources: 'runtime.c', dependencies: [fixture, vulkan_loader])
vulkan_programs = {}
foreach name : ['commands', 'failures', 'memory', 'runtime', 'sharing', 'streams']
  vulkan_programs += {name: executable('test_vulkan_' + name, 'test_' + name + '.c', link_with: fake_vulkan,
    dependencies: name in ['runtime', 'streams'] ? vulkan_runtime : [fixture, vulkan_headers])}
  # The layer does not expect the failures that the fake plants beneath it.
  test('vulkan-' + name, vulkan_programs[name], env: fake_env + (name == 'failures' ? {} : validation),
    kwargs: fake_kwargs)
endforeach

if has_validation
  test('vulkan-validation-finds-a-hazard', find_program('finds_hazard.sh'),
    args: executable('vulkan_hazard', 'hazard.c', dependencies: vulkan_runtime),
    env: vulkan_env + validation, kwargs: vulkan_kwargs)
endif

# Each is a spec and its environment.
vulkan_variants = {
  'unified': ['vulkan:0', vulkan_env],
  'no-zero-copy': ['vulkan:0?zero_copy=off', vulkan_env],
  'non-coherent': ['vulkan:0?coherent=off', vulkan_env],
  'fake-discrete': ['vulkan:0', fake_env + {'FAKE_VULKAN_GPU': 'discrete'}],
  'fake-mobile': ['vulkan:0', fake_env + {'FAKE_VULKAN_GPU': 'mobile'}],
}
foreach name, variant : vulkan_variants
  if name in ['unified', 'no-zero-copy', 'fake-discrete']
    test('vulkan-validated-' + name, every_device,
      kwargs: fake_kwargs + {'suite': ['vulkan', 'slow']},
      env: variant[1] + validation + {'DEVBUF_TEST_DEVICE': variant[0], 'DEVBUF_TEST_PEERS': 'cpu vulkan:0'})
  endif
  if is_variable('devbuf_cli')
    # The layer itself leaks, so the leak cases and the leak checker run only without it.
    test('vulkan-check-' + name, devbuf_cli, args: ['check', variant[0], '--quick', '--timeout=120', '--skip=leak'],
      env: variant[1] + ('address' in get_option('b_sanitize') ? {} : validation), kwargs: fake_kwargs)
  endif
endforeach
if is_variable('devbuf_cli')
  test('vulkan-check-leaks', devbuf_cli, args: ['check', 'vulkan:0', '--quick', '--timeout=120', '--case=leak'],
    env: vulkan_env, kwargs: vulkan_kwargs)
endif

glslang = find_program('glslangValidator', required: false)
parts += {'vulkan example': glslang.found() ? 'yes' : 'no: glslangValidator was not found'}
if glslang.found()
  example_dir = meson.project_source_root() / 'docs' / 'examples'
  shader = custom_target(input: example_dir / 'vulkan_compute.comp', output: 'vulkan_compute.spv.h',
    command: [glslang, '--quiet', '-V', '--vn', 'shader_code', '-o', '@OUTPUT@', '@INPUT@'])
  example = executable('vulkan_compute', example_dir / 'vulkan_compute.c', shader,
    dependencies: [devbuf_dep, vulkan_loader, threads])
  foreach name : ['unified', 'no-zero-copy', 'fake-discrete']
    test('vulkan-example-' + name, example, args: vulkan_variants[name][0],
      env: vulkan_variants[name][1] + validation, kwargs: fake_kwargs)
  endforeach
endif
