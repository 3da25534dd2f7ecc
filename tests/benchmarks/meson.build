bench_support = declare_dependency(
  link_with: static_library('bench-support', 'measure.c', include_directories: tests_include, dependencies: devbuf_dep),
  include_directories: tests_include,
  dependencies: [devbuf_dep, threads])

foreach name : ['transfers', 'queues', 'ranges']
  benchmark(name, executable('bench_' + name, 'bench_' + name + '.c', dependencies: bench_support),
    env: bench_env, depends: plugin_modules, suite: 'core', timeout: 300)
endforeach

if is_variable('devbuf_cli')
  benchmark('profile', executable('bench_profile', 'bench_profile.c', dependencies: bench_support), args: devbuf_cli,
    env: bench_env, depends: plugin_modules, suite: 'core', timeout: 300)
endif

bench_scaling = executable('bench_scaling', 'bench_scaling.c', dependencies: bench_support)
benchmark('scaling', bench_scaling, env: bench_env, depends: plugin_modules, suite: 'core', timeout: 300)
test('scaling', bench_scaling, args: '--test', env: test_env, depends: test_depends, suite: ['core', 'slow'],
  timeout: 300)

bench_files = executable('bench_files', 'bench_files.c', dependencies: bench_support)
foreach name : ['model', 'blocks', 'columns'] + ('opencl' in plugins ? ['ranges'] : [])
  benchmark('files-' + name, bench_files, args: name, env: bench_env, depends: plugin_modules, suite: 'files',
    timeout: 300)
endforeach

bench_share = executable('bench_share', 'bench_share.c', 'other_process.c', dependencies: bench_support)
foreach name : ['blocks', 'round-trip']
  benchmark('share-' + name, bench_share, args: name, env: bench_env, depends: plugin_modules, suite: 'share',
    timeout: 300)
endforeach

# Where tools/bench.sh installs it.
umf_dir = run_command('sh', '-c', 'printf %s "${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/umf"', check: true).stdout()
umf = []
if import('fs').exists(umf_dir / 'include' / 'umf.h') and not meson.is_cross_build()
  umf = declare_dependency(compile_args: ['-DHAVE_UMF', '-isystem', umf_dir / 'include'],
    link_args: [umf_dir / 'lib' / 'libumf.so', '-Wl,-rpath,' + umf_dir / 'lib', '-lm'])
endif
traces = files('../traces/resnet50.trace', '../traces/gpt2-decode.trace', '../traces/bert-varlen.trace')
benchmark('pool', executable('bench_pool', 'bench_pool.c', dependencies: [bench_support, trace_reader, umf]),
  args: traces, env: bench_env, depends: plugin_modules, suite: 'pool', timeout: 300)

if 'opencl' in plugins
  bench_opencl = executable('bench_opencl', 'bench_opencl.c', dependencies: [bench_support, opencl_api])
  foreach name, arguments : {
    'transfers': ['transfers', 'opencl'],
    'transfers-discrete': ['transfers', 'opencl?zero_copy=off'],
    'small': ['small', 'opencl'],
    'staged': ['staged', 'opencl?zero_copy=off'],
    'device': ['device', 'opencl'],
    'device-discrete': ['device', 'opencl?zero_copy=off'],
    'queued': ['queued', 'opencl?zero_copy=off'],
  }
    benchmark('opencl-' + name, bench_opencl, args: arguments, env: bench_env, depends: plugin_modules, suite: 'opencl',
      timeout: 300)
  endforeach
endif

if 'vulkan' in plugins and vulkan_loader.found()
  bench_vulkan = executable('bench_vulkan', 'bench_vulkan.c', 'vulkan_loop.c', dependencies: [bench_support, vulkan_loader])
  foreach name, spec : {'vulkan': 'vulkan:0', 'vulkan-discrete': 'vulkan:0?zero_copy=off'}
    benchmark(name, bench_vulkan, args: spec, env: bench_env, depends: plugin_modules, suite: 'vulkan', timeout: 300)
  endforeach
endif

if 'cuda' in plugins
  bench_cuda = executable('bench_cuda', 'bench_cuda.c', dependencies: [bench_support, cuda_headers, dl])
  benchmark('cuda', bench_cuda, suite: 'cuda', env: bench_env, depends: plugin_modules, timeout: 180)
  test('cuda-benchmark-rehearsal', bench_cuda, args: '--rehearse',
    suite: 'cuda', env: test_env, depends: test_depends, timeout: 120)

  # The check loads the driver into Python, which cannot load one that was built with a sanitizer.
  if get_option('b_sanitize') == 'none'
    test('simulator-is-no-gpu', find_program('../plugins/cuda/refuses_simulator.sh'),
      args: [files('../../tools/gpu-check.sh'), bench_cuda],
      suite: 'cuda', env: test_env, depends: test_depends, timeout: 120)
  endif
endif

if is_variable('remote_served')
  benchmark('batches',
    executable('bench_batches', 'bench_batches.c', 'blocks.c', dependencies: [bench_support, remote_served]),
    suite: 'files', env: bench_env, depends: [plugin_modules, devbuf_cli], timeout: 300)
  bench_remote = executable('bench-remote', 'bench_remote.c', 'raw.c', dependencies: [bench_support, remote_served])
  foreach transport : ['tls', 'unix']
    benchmark('remote-' + transport, bench_remote, args: transport, suite: 'remote', env: bench_env,
      depends: [plugin_modules, devbuf_cli], timeout: 300)
  endforeach
endif

if is_variable('weight_files')
  bench_model = declare_dependency(
    link_with: static_library('bench-model', 'bench_model.c', 'peer.c',
      dependencies: [bench_support, weight_files]),
    dependencies: [bench_support, weight_files])
  weights_bench_kwargs = {'suite': 'weights', 'env': bench_env, 'depends': test_depends, 'timeout': 600}
  benchmark('load-scaling', executable('bench_load_scaling', 'bench_load_scaling.c', dependencies: bench_model),
    kwargs: weights_bench_kwargs)
  if is_variable('devbuf_cli')
    benchmark('share-hold', executable('bench_hold', 'bench_hold.c', dependencies: [bench_model, holder_process]),
      args: devbuf_cli, env: bench_env, depends: plugin_modules, suite: 'share', timeout: 300)
  endif
  bench_load_cpu = executable('bench_load_cpu', 'bench_load_cpu.c', dependencies: bench_model)
  release_worker = executable('release_worker', 'release_worker.c', 'small_writes.c', dependencies: [bench_model, dl])
  benchmark('small-writes',
    executable('bench_small_writes', 'bench_small_writes.c', 'small_writes.c', dependencies: bench_model),
    args: release_worker, env: bench_env, depends: plugin_modules, suite: 'core', timeout: 300)
  foreach name, arguments : {
    'warm': ['warm', release_worker],
    'warm-direct': ['warm-direct', release_worker],
    'columns': ['columns', release_worker],
    'cold': ['cold'],
  }
    benchmark('load-' + name, bench_load_cpu, args: arguments, kwargs: weights_bench_kwargs)
  endforeach
  if 'opencl' in plugins
    benchmark('load-opencl',
      executable('bench_load_opencl', 'bench_load_opencl.c', dependencies: [bench_model, opencl]),
      kwargs: weights_bench_kwargs)
  endif
  subdir('peers')
endif

if is_variable('devbuf_message_dep')
  benchmark('message-threads',
    executable('bench_message_threads', 'bench_message_threads.c', dependencies: [bench_support, devbuf_message_dep]),
    env: bench_env, depends: test_depends, suite: 'message', timeout: 300)
  benchmark('message-scaling',
    executable('bench_message_scaling', 'bench_message_scaling.c', dependencies: [bench_support, backlog_threads]),
    env: bench_env, depends: test_depends, suite: 'message', timeout: 300)
endif

if is_variable('devbuf_mpi_dep')
  benchmark('message-mpi', mpirun,
    args: ['2', executable('bench_message_mpi', 'bench_message_mpi.c', dependencies: [bench_support, devbuf_mpi_dep])],
    env: bench_env, depends: test_depends, suite: 'mpi', timeout: 300)
  benchmark('message-scaling-mpi', mpirun,
    args: ['1', executable('bench_mpi_scaling', 'bench_message_scaling.c', dependencies: [bench_support, backlog_mpi])],
    env: bench_env, depends: test_depends, suite: 'mpi', timeout: 300)
endif

if is_variable('python_extension')
  benchmark('python', find_program('../interop/python.sh'),
    args: [files('bench_python.py'), libdevbuf_weights.get_shared_lib()],
    env: bench_env + python_path, depends: plugin_modules + python_depends, suite: 'python', timeout: 300)
endif
