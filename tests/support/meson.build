tests_include = [include_directories('..'), core_include]
six_backend = static_library('six-backend', 'six.c', dependencies: devbuf_dep)
sanitized_arg = '-DIS_SANITIZED=@0@'.format(get_option('b_sanitize') == 'none' ? 0 : 1)
test_support = declare_dependency(
  link_with: [
    static_library('test-support', 'support.c', 'proc.c', c_args: sanitized_arg, dependencies: [devbuf_dep, cmocka]),
    six_backend],
  compile_args: sanitized_arg,
  include_directories: tests_include,
  dependencies: [devbuf_dep, cmocka, threads])
