foreach topic : ['limits', 'mappings', 'options', 'table']
  program = executable('test_' + topic, 'test_' + topic + '.c',
    objects: topic == 'options' ? plugins['cpu'].extract_objects('options.c') : [],
    include_directories: plugins_include,
    dependencies: fixture)
  test('cpu-' + topic, program, suite: 'cpu', env: test_env, depends: test_depends, timeout: 300)
endforeach
