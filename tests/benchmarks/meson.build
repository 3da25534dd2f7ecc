bench_support = declare_dependency(
  link_with: static_library('bench-support', 'measure.c', include_directories: tests_include, dependencies: devbuf_dep),
  include_directories: tests_include,
  dependencies: [devbuf_dep, threads])
