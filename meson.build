project('devbuf', 'c', version: '0.2.0', license: 'MIT', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')
add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wundef',
    '-Wno-missing-field-initializers'),
  language: 'c')

public_include = include_directories('include')
# Outside core/, this is only for core/support; tools/check_includes.py holds everyone to that.
core_include = include_directories('core')
threads = dependency('threads')
dl = cc.find_library('dl', required: false)
# The command writes JSON with it, and the tests read that JSON.
jansson = dependency(get_option('cli').disabled() ? '' : 'jansson', required: false, allow_fallback: true)

# A wheel holds the whole movable tree inside the Python package.
builds_wheel = get_option('wheel')
package_dir = builds_wheel ? import('python').find_installation().get_install_dir(pure: false, subdir: 'devbuf') : ''
install_dirs = {}
foreach name : ['bin', 'include', 'lib']
  install_dirs += {name: builds_wheel ? package_dir / name : get_option(name + 'dir')}
endforeach
plugin_dir = install_dirs['lib'] / 'devbuf'

# Each optional part says here whether it is built and, if not, why.
parts = {}

subdir('core')
subdir('plugins')
subdir('libs')
subdir('tools')
subdir('libs/python') # last, because the package records which parts were built
subdir('tests')

install_subdir('include/devbuf', install_dir: install_dirs['include'], install_tag: builds_wheel ? 'runtime' : 'devel')
summary(parts, section: 'Parts')
