# These tests compile programs for this machine and without a sanitizer, so other builds have nothing to add.
if get_option('b_sanitize') != 'none' or meson.is_cross_build()
  subdir_done()
endif

docs_python = find_program('python3')
docs_kwargs = {'suite': 'docs', 'timeout': 300}

test('docs-references', docs_python, args: ['-B', files('test_references.py')], kwargs: docs_kwargs)

has_cpp = add_languages('cpp', required: false, native: false)
test('docs-compile', docs_python, args: ['-B', files('test_compile.py')], kwargs: docs_kwargs, env: {
  'CC': ' '.join(cc.cmd_array()),
  'CXX': has_cpp ? ' '.join(meson.get_compiler('cpp').cmd_array()) : '',
  'C_INCLUDE_PATH': get_variable('cuda_include_dir', ''),
  'BACKENDS': ' '.join(plugins.keys()),
})

if is_variable('python_extension') and is_variable('libdevbuf_allocator')
  test('docs-python', docs_python, args: ['-B', files('test_python.py')], env: test_env + python_path,
    depends: python_depends, kwargs: docs_kwargs)
endif

if not is_variable('devbuf_cli')
  subdir_done()
endif
docs_kwargs += {'depends': test_depends + [devbuf_cli]}
docs_build = {'BUILD': meson.project_build_root()}

if is_variable('devbuf_weights_dep') and 'remote' in plugins
  test('docs-commands', docs_python, args: ['-B', files('test_commands.py'), 'OtherPages'], env: test_env + docs_build,
    kwargs: docs_kwargs)
endif
if 'opencl' in plugins and has_pocl
  test('docs-tutorial', docs_python, args: ['-B', files('test_commands.py'), 'Tutorial'], env: opencl_env + docs_build,
    kwargs: docs_kwargs)
endif
