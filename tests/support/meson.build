tests_include = [include_directories('..'), core_include]
six_backend = static_library('six-backend', 'six.c', dependencies: devbuf_dep)
test_support = declare_dependency(
  link_with: [static_library('test-support', 'support.c', dependencies: [devbuf_dep, cmocka]), six_backend],
  include_directories: tests_include,
  dependencies: [devbuf_dep, cmocka, threads])
