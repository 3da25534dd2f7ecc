if 'opencl' not in plugins or not is_variable('devbuf_weights_dep') or not jansson.found()
  subdir_done()
endif

gpt2_dir = meson.project_source_root() / 'docs/examples/gpt2'
gpt2_sources = []
foreach name : ['config', 'decoder', 'kernels', 'kv_cache', 'main', 'model', 'options', 'util']
  gpt2_sources += gpt2_dir / name + '.c'
endforeach
gpt2 = executable('gpt2', gpt2_sources,
  c_args: '-DKERNEL_FILE="@0@"'.format(gpt2_dir / 'kernels.cl'),
  dependencies: [devbuf_weights_dep, jansson, opencl])

if has_pocl
  test('gpt2', find_program('python3'), args: ['-B', files('test_gpt2.py')],
    env: opencl_env + {'GPT2': gpt2.full_path()}, depends: test_depends + [gpt2], suite: 'examples', timeout: 300)
endif
