if get_option('cuda').disabled()
  parts += {'cuda': 'no: turned off'}
  subdir_done()
endif

# Only the headers are needed. '' stands for the compiler's own search path.
cuda_folders = [get_option('toolkit_include')]
if cuda_folders[0] == ''
  cuda_folders = []
  foreach variable : ['CUDA_HOME', 'CUDA_PATH']
    home = run_command('printenv', variable, check: false).stdout().strip()
    if home != ''
      cuda_folders += home / 'include'
    endif
  endforeach
  cuda_folders += ['/usr/local/cuda/include', '']
  if builds_wheel
    # pyproject.toml asks pip for NVIDIA's package of headers.
    cuda_folders += run_command(import('python').find_installation(), '-c',
      'import nvidia.cu13; print(*(folder + "/include" for folder in nvidia.cu13.__path__), sep="\\n")',
      check: false).stdout().strip().split('\n')
  endif
endif

cuda_problem = 'cuda.h was not found'
foreach folder : cuda_folders
  arguments = folder == '' ? [] : ['-isystem', folder]
  if cc.has_header('cudaTypedefs.h', args: arguments)
    if cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', args: arguments).to_int() >= 13000
      cuda_headers = declare_dependency(compile_args: arguments)
      cuda_include_dir = folder
      break
    endif
    cuda_problem = 'cuda.h is older than CUDA 13'
  endif
endforeach

if not is_variable('cuda_headers')
  cuda_problem += '; name the folder of CUDA 13\'s headers with -Dtoolkit_include'
  get_option('cuda').require(false, error_message: cuda_problem)
  parts += {'cuda': 'no: ' + cuda_problem}
  subdir_done()
endif

parts += {'cuda': 'yes'}
plugins += {'cuda': shared_module('devbuf-cuda',
  'batch.c', 'device.c', 'driver.c', 'memory.c', 'operation.c', 'peer.c', 'physical.c', 'plugin.c', 'range.c',
  'sharing.c', 'stream.c', 'timer.c',
  dependencies: [cuda_headers, threads, dl],
  kwargs: plugin_kwargs)}
