libdir_to_includedir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('libdir'), get_option('prefix') / get_option('includedir'),
  check: true).stdout().strip()

foreach file : ['devbuf-config.cmake', 'devbuf-config-version.cmake']
  configure_file(input: file + '.in', output: file,
    configuration: {'VERSION': meson.project_version(), 'LIBDIR_TO_INCLUDEDIR': libdir_to_includedir},
    install_dir: get_option('libdir') / 'cmake' / 'devbuf', install_tag: 'devel')
endforeach
