if not is_variable('python_extension')
  subdir_done()
endif

python_path = {'PYTHONPATH': meson.project_build_root() / 'libs' / 'python', 'PYTHONDONTWRITEBYTECODE': '1'}
python_depends = [python_extension]
foreach name : ['devbuf_cli', 'libdevbuf_allocator']
  python_depends += get_variable(name, [])
endforeach

test('python', find_program('pytest.sh'), args: ['-q', meson.current_source_dir()],
  suite: 'python', env: test_env + python_path, depends: test_depends + python_depends, timeout: 300)
