if not is_variable('devbuf_weights_dep')
  subdir_done()
endif

weights_test_kwargs = {'suite': 'weights', 'depends': test_depends, 'timeout': 300}
weight_files = declare_dependency(
  link_with: static_library('weight-files', 'files.c', include_directories: tests_include),
  include_directories: tests_include,
  dependencies: devbuf_weights_dep)
weight_checks = declare_dependency(
  link_with: static_library('weight-checks', 'checks.c', dependencies: [test_support, weight_files]),
  dependencies: [test_support, weight_files])

foreach name : ['safetensors', 'gguf', 'open', 'folder', 'changes', 'page_cache', 'metadata'] + (jansson.found() ? ['json'] : [])
  test('weights-' + name, executable('test-' + name, 'test_' + name + '.c', dependencies: [weight_checks, jansson, threads]),
    env: test_env, kwargs: weights_test_kwargs)
endforeach

foreach name : ['load', 'slice', 'save']
  program = executable('test-weights-' + name, 'test_' + name + '.c', dependencies: weight_checks)
  foreach device, spec : test_devices
    test('weights-@0@-@1@'.format(name, device), program, env: test_env + {'DEVBUF_TEST_DEVICE': spec},
      kwargs: weights_test_kwargs)
  endforeach
endforeach

if is_variable('devbuf_cli')
  test('weights-command',
    executable('test-load-command', 'test_command.c',
      dependencies: [weight_checks, jansson, cc.find_library('util', required: false)]),
    args: devbuf_cli, env: test_env, kwargs: weights_test_kwargs)
endif

if is_variable('devbuf_cli')
  holder_process = declare_dependency(sources: files('holder_process.c'))
  test_hold = executable('test-hold', 'test_hold.c', dependencies: [weight_checks, share_peer, holder_process])
  foreach device : ['cpu', 'cpu-strict', 'cuda']
    if device in test_devices
      test('weights-hold-' + device, test_hold, args: devbuf_cli,
        env: test_env + {'DEVBUF_TEST_DEVICE': test_devices[device]}, kwargs: weights_test_kwargs)
    endif
  endforeach
endif
