# Each plugin adds its module, named devbuf-<backend>.so, under its backend's name.
plugins = {}
plugins_include = include_directories('.')
plugin_kwargs = {
  'name_prefix': '',
  'include_directories': [public_include, core_include],
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_dir': plugin_dir,
}

subdir('cpu')
subdir('opencl')
subdir('cuda')
subdir('vulkan')
subdir('remote')

# As in an installed tree, the build tree has its plugins in a folder beside the library.
built_plugin_dir = meson.project_build_root() / 'core' / 'devbuf'
run_command('rm', '-rf', built_plugin_dir, check: true)
run_command('mkdir', '-p', built_plugin_dir, check: true)
plugin_modules = []
foreach name, module : plugins
  run_command('ln', '-s', '../../plugins' / name / 'devbuf-' + name + '.so', built_plugin_dir, check: true)
  plugin_modules += module
endforeach
