# The comparisons with other projects, which tools/bench.sh --peers installs and runs.
isolated = find_program('isolated.sh')
peers_kwargs = {'suite': 'peers', 'env': bench_env, 'timeout': 600}

# devbuf asks for huge pages by itself. These documented settings make malloc and PyTorch do so for the peers.
peer_python = ['/usr/bin/env', 'GLIBC_TUNABLES=glibc.malloc.hugetlb=1', 'THP_MEM_ALLOC_ENABLE=1',
  'NIXL_LOG_LEVEL=WARN', 'python']

foreach loader : ['runai', 'fastsafetensors', 'safetensors']
  foreach cache : ['warm', 'cold']
    benchmark(loader + '-' + cache, isolated,
      args: [bench_load_cpu, 'peer-' + cache, peer_python, files('loaders.py'), loader],
      depends: plugin_modules, kwargs: peers_kwargs)
  endforeach
endforeach
benchmark('safetensors-mapped', isolated,
  args: [bench_load_cpu, 'peer-mapped', peer_python, files('loaders.py'), 'safetensors-mapped'],
  depends: plugin_modules, kwargs: peers_kwargs)

if is_variable('remote_served')
  bench_nixl = executable('bench_nixl', '../bench_nixl.c', '../blocks.c', '../other_process.c',
    dependencies: [bench_model, remote_served])
  foreach name, setup : {
    'shared-memory': {'route': 'shared-memory', 'nixl': ['sm,self,tcp', '0']},
    'shared-memory-threads': {'route': 'shared-memory', 'nixl': ['sm,self,tcp', '2']},
    'tcp': {'route': 'tcp', 'nixl': ['tcp', '0']},
  }
    benchmark('nixl-' + name, isolated,
      args: [bench_nixl, setup['route'], peer_python, files('nixl_reader.py'), setup['nixl']],
      depends: [plugin_modules, devbuf_cli], kwargs: peers_kwargs)
  endforeach
endif
