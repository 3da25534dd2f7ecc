# The pool's tests and benchmarks read traces too.
trace_reader = declare_dependency(sources: files('trace.c'), include_directories: include_directories('.'))

zlib = dependency('zlib', required: get_option('cli'))
wants_cli = get_option('cli').require(jansson.found() and zlib.found(), error_message: 'Jansson was not found')
if wants_cli.disabled()
  parts += {'cli': 'no: ' + (get_option('cli').disabled() ? 'turned off' : 'it needs Jansson and zlib')}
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
  'check/callbacks.c',
  'check/devices.c',
  'check/large.c',
  'check/leaks.c',
  'check/memory.c',
  'check/mirror.c',
  'check/pools.c',
  'check/queues.c',
  'check/rig.c',
  'check/supervisor.c',
  'check/transfers.c',
  'check/usage.c',
  'check/worker.c',
  'env.c',
  'list.c',
  'main.c',
  'options.c',
  'output.c',
  'replay.c',
  'timing.c',
)

# The way from the installed command to its libraries, so that the tree can move.
cli_to_libdir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / get_option('libdir'),
  check: true).stdout().strip()

devbuf_cli = executable('devbuf', cli_sources,
  c_args: cc.has_function('mallinfo2', prefix: '#include <malloc.h>') ? ['-DHAVE_MALLINFO2'] : [],
  dependencies: [devbuf_dep, jansson, zlib, threads, bench_crossover, trace_reader, cli_extras],
  install: true,
  install_rpath: '$ORIGIN' / cli_to_libdir)
install_man('../../docs/devbuf.1')
