bench_support = declare_dependency(
  link_with: static_library('bench-support', 'measure.c', include_directories: tests_include, dependencies: devbuf_dep),
  include_directories: tests_include,
  dependencies: [devbuf_dep, threads])

foreach name : ['transfers', 'queues']
  benchmark(name, executable('bench_' + name, 'bench_' + name + '.c', dependencies: bench_support),
    env: bench_env, depends: plugin_modules, suite: 'core', timeout: 300)
endforeach

# Where tools/bench.sh installs it.
umf_dir = run_command('sh', '-c', 'printf %s "${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/umf"', check: true).stdout()
umf = []
if import('fs').exists(umf_dir / 'include' / 'umf.h') and not meson.is_cross_build()
  umf = declare_dependency(compile_args: ['-DHAVE_UMF', '-isystem', umf_dir / 'include'],
    link_args: [umf_dir / 'lib' / 'libumf.so', '-Wl,-rpath,' + umf_dir / 'lib', '-lm'])
endif
traces = files('../traces/resnet50.trace', '../traces/gpt2-decode.trace', '../traces/bert-varlen.trace')
benchmark('pool', executable('bench_pool', 'bench_pool.c', dependencies: [bench_support, trace_reader, umf]),
  args: traces, env: bench_env, depends: plugin_modules, suite: 'pool', timeout: 300)
