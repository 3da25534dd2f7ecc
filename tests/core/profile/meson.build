if not is_variable('devbuf_cli')
  subdir_done()
endif

profile_fixture = declare_dependency(
  link_with: static_library('profile-fixture', 'fixture.c', dependencies: [test_support, jansson]),
  dependencies: [test_support, jansson])
profile_kwargs = {'suite': 'profile', 'depends': cli_test_depends, 'timeout': 300}

profile_events = executable('test_profile_events', 'test_events.c', link_with: cli_runner, dependencies: profile_fixture)
foreach name, spec : test_devices
  test('profile-on-' + name, profile_events, env: cli_test_env + {'DEVBUF_TEST_DEVICE': spec}, kwargs: profile_kwargs)
endforeach

test('profile-command',
  executable('test_profile_command', 'test_command.c', link_with: cli_runner, dependencies: profile_fixture),
  env: cli_test_env, kwargs: profile_kwargs)

# A copy of this one runs with raised rights, where the loader would not find the shared library.
test('profile-file',
  executable('test_profile_file', 'test_file.c', 'fixture.c', '../../support/six.c', '../../support/support.c',
    '../../support/proc.c', '../../tools/cli/run.c', c_args: sanitized_arg,
    include_directories: [public_include, tests_include, core_include],
    link_whole: libdevbuf.get_static_lib(), dependencies: [cmocka, jansson, threads, dl]),
  env: cli_test_env, kwargs: profile_kwargs)
