python_problem = ''
if get_option('python').disable_auto_if(meson.is_subproject()).disabled()
  python_problem = 'turned off'
elif get_option('b_sanitize') != 'none'
  python_problem = 'Python cannot load a module that was built with a sanitizer'
elif meson.is_cross_build() and not builds_wheel
  python_problem = 'this is a cross build'
else
  python = import('python').find_installation(required: get_option('python'))
  python_include = python.found() ? ['-isystem', python.get_path('include')] : []
  if not is_variable('devbuf_weights_dep')
    python_problem = 'it needs weights'
  elif not python.found() or python.language_version().version_compare('<3.11')
    python_problem = 'Python 3.11 or later was not found'
  elif not cc.has_header('Python.h', args: python_include)
    python_problem = 'Python.h was not found; on Debian, install python3-dev'
  endif
  get_option('python').require(python_problem == '', error_message: python_problem)
endif
parts += {'python': python_problem == '' ? 'yes' : 'no: ' + python_problem}
if python_problem != ''
  subdir_done()
endif

python_headers = declare_dependency(compile_args: python_include)
native_sources = []
foreach name : [
  'arguments', 'buffer', 'buffer_list', 'buffer_type', 'condition', 'copy_on_write', 'deferred', 'device', 'dlpack',
  'enqueue', 'env', 'error', 'export', 'handle', 'load', 'model', 'module', 'notifier', 'pool', 'progress', 'queue',
  'region', 'reserved', 'save', 'share', 'transfer',
]
  native_sources += files('native' / name + '.c')
endforeach
subdir('devbuf')
