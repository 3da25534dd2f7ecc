if 'cuda' not in plugins
  subdir_done()
endif

# These link the simulator by its soname, so a preloaded real driver takes its place.
cuda_rig = declare_dependency(
  link_with: [static_library('cuda-rig', 'rig.c', dependencies: [test_support, cuda_headers]), fake_cuda],
  dependencies: [test_support, cuda_headers, dl])

foreach name : ['simulator', 'devices', 'host_memory', 'device_memory', 'streams', 'capture', 'failures', 'pitches']
  test('cuda-' + name.replace('_', '-'), executable('test_' + name, 'test_' + name + '.c', dependencies: cuda_rig),
    suite: 'cuda', env: test_env, depends: test_depends, timeout: 300)
endforeach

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
endif
executable('test_kernel', 'test_kernel.c', dependencies: cuda_rig)
