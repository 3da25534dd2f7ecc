project('devbuf', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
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
plugin_dir = get_option('libdir') / 'devbuf'
# The command writes JSON with it, and the tests read that JSON.
jansson = dependency(get_option('cli').disabled() ? '' : 'jansson', required: false, allow_fallback: true)

# Each optional part says here whether it is built and, if not, why.
parts = {}

subdir('core')
subdir('plugins')
subdir('libs')
subdir('tools')
subdir('tests')

install_subdir('include/devbuf', install_dir: get_option('includedir'))
summary(parts, section: 'Parts')
