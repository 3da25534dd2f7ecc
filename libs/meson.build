# These libraries use libdevbuf through its public headers only.
libs_include = include_directories('.')

subdir('weights')
subdir('message')
subdir('server')
subdir('allocator')
subdir('onnxruntime')
