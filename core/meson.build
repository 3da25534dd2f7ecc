core_include = include_directories('.')
core_sources = files(
  'base/crew.c',
  'base/host_copy.c',
  'base/size.c',
  'base/status.c',
  'base/thread.c',
  'base/wait.c',
  'condition/condition.c',
  'condition/reaper.c',
  'condition/request.c',
  'registry/backend.c',
  'registry/env.c',
  'registry/module.c',
  'registry/plugins.c',
  'registry/search.c',
  'device/device.c',
  'device/info.c',
  'device/memory.c',
  'device/services.c',
  'device/spec.c',
  'device/staging.c',
  'buffer/alloc.c',
  'buffer/buffer.c',
  'buffer/uses.c',
  'transfer/blocking.c',
  'transfer/check.c',
  'transfer/op.c',
  'transfer/overlap.c',
  'transfer/route.c',
  'transfer/staged.c',
  'queue/enqueue.c',
  'queue/flight.c',
  'queue/poller.c',
  'queue/queue.c',
  'queue/runner.c',
  'queue/start.c',
  'queue/step.c',
  'queue/timeline.c',
  'pool/alloc.c',
  'pool/blocks.c',
  'pool/growth.c',
  'pool/index.c',
  'pool/lanes.c',
  'pool/pool.c',
  'pool/trace.c',
  'load/load.c',
  'tensor/dlpack.c',
)

# For every shared library of the project. They find each other beside themselves, so an installed tree can move.
library_kwargs = {
  'version': meson.project_version(),
  'soversion': '0',
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_rpath': '$ORIGIN',
}

libdevbuf = both_libraries('devbuf', core_sources,
  include_directories: [public_include, core_include],
  c_args: ['-fno-semantic-interposition'],
  dependencies: [threads, dl],
  kwargs: library_kwargs)

devbuf_dep = declare_dependency(link_with: libdevbuf, include_directories: public_include)
meson.override_dependency('devbuf', devbuf_dep)
pkgconfig.generate(libdevbuf, description: 'Device buffers for inference runtimes',
  variables: {'plugindir': '${libdir}/devbuf'})
