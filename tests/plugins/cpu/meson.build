foreach topic : ['limits', 'options', 'table']
  test('cpu-' + topic, executable('test_' + topic, 'test_' + topic + '.c', dependencies: fixture),
    suite: 'cpu', env: test_env, depends: test_depends, timeout: 300)
endforeach
