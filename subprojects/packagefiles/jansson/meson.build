project('jansson', 'c', version: '2.14', license: 'MIT', default_options: ['warning_level=0', 'werror=false'])

# What Jansson's own configure step finds on Linux with gcc or clang.
configure_file(input: 'src/jansson_config.h.in', output: 'jansson_config.h', configuration: {
  'var': 'var', # only in a comment
  'json_inline': 'inline',
  'json_have_long_long': 1,
  'json_have_localeconv': 1,
  'json_have_atomic_builtins': 1,
  'json_have_sync_builtins': 1,
})
config = {'USE_URANDOM': 1}
foreach name : ['ATOMIC_BUILTINS', 'ENDIAN_H', 'FCNTL_H', 'GETPID', 'GETTIMEOFDAY', 'SCHED_H', 'SCHED_YIELD',
    'STDINT_H', 'SYS_PARAM_H', 'SYS_STAT_H', 'SYS_TIME_H', 'SYS_TYPES_H', 'UNISTD_H']
  config += {'HAVE_' + name: 1}
endforeach
configure_file(output: 'jansson_private_config.h', configuration: config)

sources = []
foreach name : ['dump', 'error', 'hashtable', 'hashtable_seed', 'load', 'memory', 'pack_unpack', 'strbuffer',
    'strconv', 'utf', 'value', 'version']
  sources += 'src' / name + '.c'
endforeach

# Hidden, so that a library that takes it in does not export it.
include = include_directories('.', 'src', is_system: true)
libjansson = static_library('jansson', sources, c_args: ['-D_GNU_SOURCE', '-DHAVE_CONFIG_H'],
  include_directories: include, gnu_symbol_visibility: 'hidden')
jansson_dep = declare_dependency(link_with: libjansson, include_directories: include)
