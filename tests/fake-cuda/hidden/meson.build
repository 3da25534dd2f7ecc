# The simulator without its controls, which tools/gpu-check.sh --rehearse uses in place of a real driver.
shared_library('cuda',
  objects: fake_cuda.extract_all_objects(recursive: false),
  soversion: '1',
  link_args: ['-Wl,-Bsymbolic', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  dependencies: threads)
