if not is_variable('devbuf_cli')
  subdir_done()
endif

test_plugin_kwargs = {'name_prefix': '', 'include_directories': [public_include, tests_include]}
six_plugin = shared_module('six', 'six_plugin.c', '../../support/six.c', kwargs: test_plugin_kwargs)
faulty_plugin = shared_module('faulty', 'faulty.c', 'faulty_groups.c', dependencies: threads,
  kwargs: test_plugin_kwargs)

cli_test_depends = test_depends + [devbuf_cli, six_plugin, faulty_plugin]
cli_test_env = test_env + {
  'DEVBUF_TEST_CLI': devbuf_cli.full_path(),
  'DEVBUF_TEST_FAULTY_PLUGIN': faulty_plugin.full_path(),
  'DEVBUF_TEST_MANUAL': meson.project_source_root() / 'docs' / 'devbuf.1',
  'DEVBUF_TEST_TRACE': meson.project_source_root() / 'tests' / 'traces' / 'resnet50.trace',
}
cli_runner = static_library('cli-runner', 'run.c', dependencies: [test_support, jansson])

foreach name, uses : {'command': [], 'check': [], 'bench': bench_crossover, 'replay': trace_reader}
  test('cli-' + name,
    executable('test-' + name, 'test_' + name + '.c',
      link_with: cli_runner, dependencies: [test_support, jansson, uses]),
    suite: 'cli', env: cli_test_env, depends: cli_test_depends, timeout: 600)
endforeach

foreach name, spec : test_devices
  test('check-' + name, devbuf_cli, args: ['check', spec, '--quick', '--timeout=120', '--plugin', six_plugin],
    suite: 'cli', env: test_env, depends: cli_test_depends, timeout: 600)
endforeach
test('check-cpu-in-full', devbuf_cli, args: ['check', 'cpu', '--timeout=120'],
  suite: ['cli', 'slow'], env: test_env, depends: cli_test_depends, timeout: 600)
