project('cmocka', 'c', version: '1.1.5', license: 'Apache-2.0', default_options: ['warning_level=0', 'werror=false'])

# What cmocka's own configure step finds on Linux with gcc or clang.
config = ['-D_GNU_SOURCE']
foreach name : ['CLOCK_REALTIME', 'GCC_THREAD_LOCAL_STORAGE', 'INTTYPES_H', 'MALLOC_H', 'SIGLONGJMP', 'SIGNAL_H',
    'STRINGS_H', 'STRSIGNAL', 'STRUCT_TIMESPEC']
  config += '-DHAVE_' + name
endforeach

include = include_directories('include', is_system: true)
libcmocka = static_library('cmocka', 'src/cmocka.c', c_args: config, include_directories: include)
cmocka_dep = declare_dependency(link_with: libcmocka, include_directories: include)
