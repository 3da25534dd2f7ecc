if not is_variable('allocator_dep') or not is_variable('cuda_fixture')
  subdir_done()
endif

test('allocator-hooks', executable('test_allocator', 'test_allocator.c', dependencies: [allocator_dep, cuda_fixture, dl]),
  suite: 'cuda', env: test_env, depends: test_depends, timeout: 300)

# Python cannot load a library that was built with a sanitizer.
if get_option('b_sanitize') == 'none'
  test('allocator-module', find_program('python3'), args: ['-B', files('test_module.py'), libdevbuf_allocator],
    suite: 'cuda', env: test_env + {'PYTHONPATH': meson.project_source_root() / 'libs' / 'allocator'},
    depends: test_depends, timeout: 120)
endif
