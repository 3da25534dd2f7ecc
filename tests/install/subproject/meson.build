project('uses-devbuf', 'c')

executable('quickstart', 'quickstart.c', dependencies: dependency('devbuf'))

libraries = []
foreach name : ['weights', 'message', 'mpi', 'onnxruntime', 'allocator']
  libraries += dependency('devbuf-' + name)
endforeach
executable('every_library', 'every_library.c', dependencies: libraries)
