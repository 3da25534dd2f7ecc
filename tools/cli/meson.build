# The pool's tests and benchmarks read traces too.
trace_reader = declare_dependency(sources: files('trace.c'),
  include_directories: [include_directories('.', '../../libs'), core_include])

wants_cli = get_option('cli').require(jansson.found(), error_message: 'Jansson was not found')
if wants_cli.disabled()
  parts += {'cli': 'no: ' + (get_option('cli').disabled() ? 'turned off' : 'Jansson was not found')}
  subdir_done()
endif
parts += {'cli': 'yes'}

# The tests give this one made-up timings.
bench_crossover = declare_dependency(sources: files('bench_crossover.c'), include_directories: include_directories('.'))

cli_sources = files(
  'bench.c',
  'bench_measure.c',
  'chart.c',
  'check.c',
  'env.c',
  'list.c',
  'main.c',
  'options.c',
  'output.c',
  'profile.c',
  'profile_file.c',
  'profile_summary.c',
  'profile_timeline.c',
  'replay.c',
  'svg.c',
  'timing.c',
)

cli_extras = []
if is_variable('holder_server') or is_variable('remote_server')
  cli_extras += declare_dependency(sources: files('daemon.c'), dependencies: server_base)
endif
if is_variable('devbuf_weights_dep')
  cli_extras += declare_dependency(sources: files('crc32.c', 'hold.c', 'load.c', 'metadata.c', 'progress_bar.c'),
    compile_args: '-DDEVBUF_HAVE_WEIGHTS', dependencies: holder_server)
endif
if is_variable('remote_server')
  cli_extras += declare_dependency(sources: files('keygen.c', 'serve.c'), compile_args: '-DDEVBUF_HAVE_REMOTE',
    dependencies: remote_server)
endif

# The way from the installed command to its libraries, so that the tree can move.
cli_to_libdir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / get_option('libdir'),
  check: true).stdout().strip()

devbuf_cli = executable('devbuf', cli_sources, conformance_sources,
  include_directories: [core_include, tools_include],
  c_args: cc.has_function('mallinfo2', prefix: '#include <malloc.h>') ? ['-DHAVE_MALLINFO2'] : [],
  dependencies: [devbuf_dep, jansson, threads, bench_crossover, trace_reader, cli_extras],
  install: true,
  install_dir: install_dirs['bin'],
  install_rpath: '$ORIGIN' / (builds_wheel ? '../lib' : cli_to_libdir))
install_man('../../docs/devbuf.1')
