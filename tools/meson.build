tools_include = include_directories('.')

subdir('conformance')
subdir('cli')
subdir('cmake')
