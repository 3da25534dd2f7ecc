# The cases of `devbuf check`, which are compiled into the command.
conformance_sources = files(
  'callbacks.c',
  'devices.c',
  'large.c',
  'leaks.c',
  'memory.c',
  'mirror.c',
  'pools.c',
  'queues.c',
  'rig.c',
  'supervisor.c',
  'transfers.c',
  'usage.c',
  'worker.c',
)
