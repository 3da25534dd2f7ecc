tensor_test_kwargs = {'suite': 'tensor', 'depends': test_depends, 'timeout': 300}
on_each_device = {'dlpack': executable('test-dlpack', 'test_dlpack.c', dependencies: test_support)}

if is_variable('devbuf_onnxruntime_dep')
  test('onnxruntime-allocator',
    executable('test-onnxruntime', 'test_onnxruntime.c', dependencies: [test_support, devbuf_onnxruntime_dep]),
    env: test_env, kwargs: tensor_test_kwargs)
endif

if is_variable('devbuf_weights_dep')
  weight_files = declare_dependency(
    link_with: static_library('weight-files', 'files.c', include_directories: tests_include),
    include_directories: tests_include,
    dependencies: devbuf_weights_dep)
  weight_checks = declare_dependency(
    link_with: static_library('weight-checks', 'checks.c', dependencies: [test_support, weight_files]),
    dependencies: [test_support, weight_files])

  foreach name : ['safetensors', 'gguf', 'json', 'open']
    test('weights-' + name, executable('test-' + name, 'test_' + name + '.c', dependencies: [weight_checks, jansson]),
      env: test_env, kwargs: tensor_test_kwargs)
  endforeach
  on_each_device += {'weights-load': executable('test-weights-load', 'test_load.c', dependencies: weight_checks)}

  if is_variable('devbuf_cli')
    test('weights-command',
      executable('test-load-command', 'test_command.c',
        c_args: get_option('b_sanitize') == 'none' ? [] : ['-DSANITIZED'],
        dependencies: [weight_checks, jansson, cc.find_library('util', required: false)]),
      args: devbuf_cli, env: test_env, kwargs: tensor_test_kwargs)
  endif

  bench_model = declare_dependency(
    link_with: static_library('bench-model', 'bench_model.c', dependencies: [bench_support, weight_files]),
    dependencies: [bench_support, weight_files])
  weights_bench_kwargs = {'suite': 'weights', 'env': bench_env, 'depends': test_depends, 'timeout': 600}
  benchmark('load-scaling', executable('bench-load-scaling', 'bench_scaling.c', dependencies: bench_model),
    kwargs: weights_bench_kwargs)
  benchmark('load-cpu', executable('bench-load-cpu', 'bench_cpu.c', dependencies: bench_model),
    args: files('../interop/python.sh', 'bench_cpu_baseline.py'), kwargs: weights_bench_kwargs)
  if 'opencl' in plugins
    benchmark('load-opencl', executable('bench-load-opencl', 'bench_opencl.c', dependencies: [bench_model, opencl]),
      kwargs: weights_bench_kwargs)
  endif
endif

foreach name, program : on_each_device
  foreach device, spec : test_devices
    test(name + '-' + device, program, env: test_env + {'DEVBUF_TEST_DEVICE': spec}, kwargs: tensor_test_kwargs)
  endforeach
endforeach
