# The rest of this folder needs an installed copy, and is run by run.sh.
quickstart = executable('quickstart', '../../docs/examples/quickstart.c', dependencies: devbuf_dep)
foreach name, spec : test_devices
  # Only the test programs install the backend `six`.
  if name != 'six'
    test('quickstart-' + name, quickstart, args: spec, suite: 'examples', env: test_env, depends: test_depends,
      timeout: 120)
  endif
endforeach

if add_languages('cpp', required: false, native: false)
  test('cxx-handles', executable('handles', 'handles.cpp', dependencies: devbuf_dep, override_options: 'cpp_std=c++17'),
    suite: 'examples', env: test_env, depends: test_depends)
endif
