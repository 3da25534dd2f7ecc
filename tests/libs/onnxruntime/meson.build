if is_variable('devbuf_onnxruntime_dep')
  test('onnxruntime-allocator',
    executable('test-onnxruntime', 'test_onnxruntime.c', dependencies: [test_support, devbuf_onnxruntime_dep]),
    suite: 'onnxruntime', env: test_env, depends: test_depends, timeout: 300)
endif
