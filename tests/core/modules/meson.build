test_module_args = ['-DMODULE_DIR="@0@"'.format(meson.current_build_dir())]
test_module_kwargs = {
  'name_prefix': '',
  'include_directories': [public_include, tests_include],
  'gnu_symbol_visibility': 'hidden',
}
test_modules = []
six_objects = six_backend.extract_all_objects(recursive: false)

foreach name, define : {
  'sample': [],
  'another': ['-DSAMPLE_NAME="another"'],
  'half': ['-DSAMPLE_NAME="first-half"', '-DSAMPLE_HALF'],
  'twice': ['-DSAMPLE_NAME="second-half"', '-DSAMPLE_HALF'],
  'no-entry': ['-DSAMPLE_NO_ENTRY'],
  'other-abi': ['-DSAMPLE_OTHER_ABI'],
}
  test_modules += shared_module(name, 'sample.c', objects: six_objects, c_args: define, kwargs: test_module_kwargs)
endforeach

# No file has this library's soname, so the loader cannot find it.
absent = shared_library('misnamed', 'absent.c', link_args: '-Wl,-soname,libabsent.so')
test_modules += shared_module('needy', 'sample.c', objects: six_objects, c_args: '-DSAMPLE_NEEDY', link_with: absent,
  kwargs: test_module_kwargs)

morapi_backend = files('morapi_backend.c')
pedantic = ['-Wpedantic', '-Wconversion', '-Wcast-qual']
test_modules += shared_module('morapi-c', morapi_backend, c_args: pedantic, kwargs: test_module_kwargs)
if add_languages('cpp', required: false, native: false)
  test_module_args += '-DHAVE_CPP'
  # The C++ compiler need not be of the C compiler's family, and two sanitizer runtimes do not mix.
  test_modules += shared_module('morapi-cpp', 'morapi_backend.cpp',
    cpp_args: pedantic + '-fno-sanitize=all', link_args: '-fno-sanitize=all',
    override_options: ['cpp_std=c++17'], kwargs: test_module_kwargs)
endif
