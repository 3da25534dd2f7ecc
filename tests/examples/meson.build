kv_swap = executable('kv_swap', meson.project_source_root() / 'docs/examples/kv_swap.c', dependencies: devbuf_dep)
if is_variable('remote_served')
  test_kv_swap = executable('test_kv_swap', 'test_kv_swap.c',
    c_args: '-DKV_SWAP="@0@"'.format(kv_swap.full_path()), dependencies: [test_support, remote_served])
  foreach name, spec : test_devices
    if name != 'six'
      test('kv-swap-' + name, test_kv_swap, suite: 'examples', env: test_env + {'DEVBUF_TEST_DEVICE': spec},
        depends: [test_depends, devbuf_cli, kv_swap], timeout: 300)
    endif
  endforeach
endif

gpt2_dir = meson.project_source_root() / 'docs/examples/gpt2'
test_kv_cache = executable('test_kv_cache', 'test_kv_cache.c', gpt2_dir / 'kv_cache.c', gpt2_dir / 'util.c',
  include_directories: include_directories('../../docs/examples/gpt2'), dependencies: test_support)
foreach name : ['six', 'cpu', 'cuda']
  if name in test_devices
    test('gpt2-kv-cache-' + name, test_kv_cache, suite: 'examples',
      env: test_env + {'DEVBUF_TEST_DEVICE': test_devices[name]}, depends: test_depends, timeout: 120)
  endif
endforeach

if 'opencl' not in plugins or not is_variable('devbuf_weights_dep') or not jansson.found()
  subdir_done()
endif

gpt2_sources = []
foreach name : ['config', 'decoder', 'kernels', 'kv_cache', 'layer_stream', 'main', 'model', 'options', 'util']
  gpt2_sources += gpt2_dir / name + '.c'
endforeach
gpt2 = executable('gpt2', gpt2_sources,
  c_args: '-DKERNEL_FILE="@0@"'.format(gpt2_dir / 'kernels.cl'),
  dependencies: [devbuf_weights_dep, jansson, opencl])

if has_pocl
  has_command = is_variable('devbuf_cli')
  test('gpt2', find_program('python3'), args: ['-B', files('test_gpt2.py')],
    env: opencl_env + {'GPT2': gpt2.full_path()} + (has_command ? {'DEVBUF': devbuf_cli.full_path()} : {}),
    depends: test_depends + [gpt2] + (has_command ? [devbuf_cli] : []), suite: 'examples', timeout: 300)
endif
