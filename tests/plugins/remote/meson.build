if 'remote' not in plugins or not is_variable('devbuf_cli')
  subdir_done()
endif

remote_served = declare_dependency(
  link_with: static_library('remote-served', 'bare.c', 'relay.c', 'served.c',
    c_args: '-DDEVBUF_COMMAND="@0@"'.format(devbuf_cli.full_path()),
    include_directories: tests_include,
    dependencies: remote_server),
  dependencies: remote_server)
remote_fixture = static_library('remote-fixture', 'fixture.c', dependencies: [test_support, remote_served])

foreach name : ['key', 'protocol', 'requests', 'names', 'access', 'device', 'traffic', 'failure', 'release', 'guest',
                'backup', 'batches', 'log', 'sharing', 'waiting', 'window', 'large']
  test('remote-' + name,
    executable('test-remote-' + name, 'test_' + name + '.c',
      c_args: '-DRECORDING_FILE="@0@"'.format(meson.current_source_dir() / 'version-1.txt'),
      objects: name == 'window' ? plugins['remote'].extract_objects('window.c') : [],
      link_with: remote_fixture,
      dependencies: [test_support, remote_served]),
    suite: name == 'large' ? ['remote', 'slow'] : 'remote',
    env: test_env,
    depends: [test_depends, devbuf_cli],
    timeout: 300)
endforeach

test('remote-scarcity',
  executable('test-remote-scarcity', 'test_scarcity.c', '../../core/harness/scarcity.c',
    objects: plugins['remote'].extract_all_objects(recursive: false),
    link_whole: libdevbuf.get_static_lib(),
    link_with: remote_fixture,
    link_args: wrapped,
    dependencies: [test_support, remote_served, dl]),
  suite: 'remote',
  env: test_env,
  depends: [test_depends, devbuf_cli],
  timeout: 300)
