# The cases of `devbuf check`, which are compiled into the command.
conformance_sources = files(
  'batches.c',
  'callbacks.c',
  'devices.c',
  'fixture.c',
  'large.c',
  'leaks.c',
  'memory.c',
  'mirror.c',
  'pools.c',
  'queues.c',
  'ranges.c',
  'supervisor.c',
  'transfers.c',
  'usage.c',
  'verdict.c',
  'worker.c',
)
