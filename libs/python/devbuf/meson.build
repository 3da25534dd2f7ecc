python_sources = [
  '__init__.py', '__main__.py', '_arguments.py', '_asyncio.py', '_buffer.py', '_condition.py', '_device.py',
  '_dtypes.py', '_env.py', '_errors.py', '_exporting.py', '_importing.py', '_inheriting.py', '_model.py',
  '_native.pyi', '_paths.py', '_pending.py', '_pool.py', '_progress.py', '_queue.py', '_saving.py', '_sharing.py',
  '_slices.py', '_tensor.py', '_waiting.py', 'allocator.py', 'py.typed',
]

# One build serves Python 3.11 and every later version, except those without a GIL, which have no such stable ABI.
has_stable_abi = python.get_variable('Py_GIL_DISABLED', 0) != 1
# At exit, Python ends a daemon thread by unwinding it. With -fexceptions, which some distributions add, that would run
# the extension's cleanup attributes without the GIL.
native_args = ['-DPY_SSIZE_T_CLEAN', '-Wno-unused-parameter', '-fno-exceptions']
python_extension = shared_module('_native', native_sources,
  name_prefix: '',
  name_suffix: has_stable_abi ? 'abi3.so' : 'so',
  c_args: native_args + (has_stable_abi ? ['-DPy_LIMITED_API=0x030B0000'] : []),
  include_directories: core_include,
  dependencies: [devbuf_weights_dep, python_headers, threads],
  gnu_symbol_visibility: 'hidden',
  install: builds_wheel,
  install_dir: package_dir,
  install_rpath: '$ORIGIN/lib')

# The package reads this to say why a backend is missing.
part_lines = []
foreach name, outcome : parts
  part_lines += name + '=' + outcome
endforeach
configure_file(output: 'parts.txt', command: ['printf', '%s\\n'] + part_lines, capture: true,
  install: builds_wheel, install_dir: package_dir, install_tag: 'runtime')

if builds_wheel
  python.install_sources(python_sources, subdir: 'devbuf', pure: false)
  python.install_sources(allocator_module, pure: false)
  subdir_done()
endif

# Links make this folder of the build tree a whole package, for the tests and for PYTHONPATH.
links = {
  'include': meson.project_source_root() / 'include',
  '../devbuf_allocator.py': meson.project_source_root() / 'libs/allocator/devbuf_allocator.py',
  'lib/libdevbuf-allocator.so.0': meson.project_build_root() / 'libs/allocator/libdevbuf-allocator.so.0',
  'bin/devbuf': meson.project_build_root() / 'tools/cli/devbuf',
}
foreach file : python_sources
  links += {file: meson.current_source_dir() / file}
endforeach
run_command('mkdir', '-p', meson.current_build_dir() / 'lib', meson.current_build_dir() / 'bin', check: true)
foreach link, target : links
  run_command('ln', '-sfn', target, meson.current_build_dir() / link, check: true)
endforeach
