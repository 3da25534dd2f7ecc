# The invariant checker reads the pool's private structs, so these tests link the static library. That finds no
# plugins beside itself.
pool_fixture = declare_dependency(
  link_with: [
    static_library('pool-fixture', 'invariants.c', '../../support/support.c', '../../support/six.c',
      include_directories: [public_include, core_include], dependencies: cmocka),
    libdevbuf.get_static_lib(),
  ],
  include_directories: [public_include, tests_include],
  dependencies: [cmocka, threads, dl])
pool_env = test_env + {'DEVBUF_PLUGIN_PATH': built_plugin_dir}

foreach topic : ['pool', 'reuse', 'stress']
  program = executable('test_' + topic, 'test_' + topic + '.c', dependencies: pool_fixture)
  foreach name, spec : test_devices
    test(topic + '-' + name, program, env: pool_env + {'DEVBUF_TEST_DEVICE': spec}, depends: test_depends,
      suite: 'pool', timeout: 300)
  endforeach
endforeach

test('tightness',
  executable('test_tightness', 'test_tightness.c',
    dependencies: [pool_fixture, trace_reader.partial_dependency(includes: true, sources: true)]),
  args: meson.project_source_root() / 'tests' / 'traces', env: pool_env, depends: test_depends, suite: 'pool', timeout: 300)
