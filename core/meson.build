core_include = include_directories('.')
core_sources = files(
  'base/size.c',
  'base/status.c',
)

# For every shared library of the project. They find each other beside themselves, so an installed tree can move.
library_kwargs = {
  'version': meson.project_version(),
  'soversion': '0',
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_rpath': '$ORIGIN',
}

libdevbuf = both_libraries('devbuf', core_sources,
  include_directories: [public_include, core_include],
  c_args: ['-fno-semantic-interposition'],
  dependencies: [threads, dl],
  kwargs: library_kwargs)

devbuf_dep = declare_dependency(link_with: libdevbuf, include_directories: public_include)
meson.override_dependency('devbuf', devbuf_dep)
pkgconfig.generate(libdevbuf, description: 'Device buffers for inference runtimes',
  variables: {'plugindir': '${libdir}/devbuf'})
