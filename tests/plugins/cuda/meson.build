if 'cuda' not in plugins
  subdir_done()
endif

# These link the simulator by its soname, so a preloaded real driver takes its place.
cuda_fixture = declare_dependency(
  link_with: [
    static_library('cuda-fixture', 'fixture.c', 'kernels.c', 'spy.c',
      c_args: '-DKERNELS_PTX_FILE="@0@"'.format(meson.current_source_dir() / 'kernels.ptx'),
      include_directories: plugins_include, dependencies: [test_support, cuda_headers]),
    fake_cuda,
  ],
  include_directories: plugins_include,
  dependencies: [test_support, cuda_headers, dl])
cuda_test_kwargs = {'suite': 'cuda', 'env': test_env, 'depends': test_depends, 'timeout': 300}

foreach name : ['simulator', 'devices', 'host_memory', 'device_memory', 'peers', 'ranges', 'streams', 'batches',
                'capture', 'failures', 'pitches', 'sleep']
  test('cuda-' + name.replace('_', '-'), executable('test_' + name, 'test_' + name + '.c', dependencies: cuda_fixture),
    kwargs: cuda_test_kwargs)
endforeach

test_context_end = executable('test_context_end', 'test_context_end.c', dependencies: cuda_fixture)
foreach name, start : {'released': 'a_buffer_keeps', 'fault': 'a_kernels_fault', 'fills': 'large_fills'}
  test('cuda-context-end-' + name, test_context_end, args: start, kwargs: cuda_test_kwargs)
endforeach

# For tools/gpu-check.sh.
shared_module('hold-contexts', 'hold_contexts.c', name_prefix: '', link_with: fake_cuda, dependencies: cuda_headers)

test('cuda-no-driver', executable('test_no_driver', 'test_no_driver.c', dependencies: [test_support, dl]),
  suite: 'cuda', env: bench_env, depends: plugin_modules, timeout: 60)

# A test and not a build step, so that a troubled nvcc stops no build. PTX for the oldest GPU that CUDA 13 supports runs
# on all later ones; tools/gpu-check.sh gives the result to test_kernel.
nvcc = find_program('nvcc', dirs: cuda_include_dir == '' ? [] : cuda_include_dir / '..' / 'bin', required: false)
if nvcc.found()
  test('cuda-kernels-compile', nvcc,
    args: ['--fatbin', '-gencode=arch=compute_75,code=[sm_75,compute_75]', '--Werror=all-warnings',
      '--allow-unsupported-compiler', '-I', meson.project_source_root() / 'include',
      '-o', meson.current_build_dir() / 'scan.fatbin', files('scan.cu')],
    suite: 'cuda', timeout: 120)
  test('cuda-test-kernels-assemble', nvcc,
    args: ['--cubin', '-arch=sm_75', '--allow-unsupported-compiler', '-o', meson.current_build_dir() / 'kernels.cubin',
      files('kernels.ptx')],
    suite: 'cuda', timeout: 120)
endif
executable('test_kernel', 'test_kernel.c', dependencies: cuda_fixture)
