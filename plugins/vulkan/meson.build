# Only the headers are needed: the plugin opens the loader at run time.
vulkan_loader = dependency(get_option('vulkan').disabled() ? '' : 'vulkan', method: 'pkg-config', required: false)
vulkan_headers = vulkan_loader.found() ? vulkan_loader.partial_dependency(compile_args: true) : declare_dependency()
if not cc.has_header_symbol('vulkan/vulkan_core.h', 'VK_API_VERSION_1_2', dependencies: vulkan_headers,
    required: get_option('vulkan'))
  parts += {'vulkan': 'no: ' + (get_option('vulkan').disabled() ? 'turned off' : 'the Vulkan headers were not found')}
  subdir_done()
endif

plugins += {'vulkan': shared_module('devbuf-vulkan',
  'arena.c', 'block.c', 'blocking.c', 'commands.c', 'context.c', 'device.c', 'driver.c', 'gpu.c', 'hazards.c',
  'memory.c', 'plugin.c', 'queue.c', 'share.c', 'stream.c', 'timer.c',
  dependencies: [vulkan_headers, threads, dl],
  kwargs: plugin_kwargs)}
parts += {'vulkan': 'yes'}
