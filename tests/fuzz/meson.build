# Each NAME has NAME.c, and here what else it needs. It may have NAME.dict, and NAME_seeds.c: a program that writes
# first inputs into the folder of its argument.
fuzzers = {}
if is_variable('devbuf_weights_dep')
  weights_input = declare_dependency(dependencies: weight_files, link_with: static_library('weights-input',
    'weights_input.c', dependencies: weight_files, link_with: six_backend))
  fuzzers += {'gguf': weights_input, 'safetensors': weights_input}
endif
# The empty header only makes the cpu plugin be built first.
cpu_plugin = declare_dependency(compile_args: '-DCPU_PLUGIN="@0@"'.format(plugins['cpu'].full_path()),
  sources: custom_target(output: 'cpu-is-built.h', command: ['touch', '@OUTPUT@'], depends: plugins['cpu']))
fuzzers += {'import': cpu_plugin}
if is_variable('holder_server')
  # The worker's decoder is private, so that fuzzer links the static library.
  fuzzers += {
    'holder': holder_server,
    'worker': declare_dependency(link_with: libdevbuf_weights.get_static_lib(),
      dependencies: [holder_server, weight_files, cpu_plugin]),
  }
endif
if 'remote' in plugins
  fuzzers += {'remote': declare_dependency(dependencies: [remote_server, cpu_plugin])}
endif

fs = import('fs')
foreach name, needs : fuzzers
  kwargs = {'dependencies': [devbuf_dep, needs], 'include_directories': tests_include}
  if get_option('fuzz')
    programs = [executable('fuzz-' + name, name + '.c', link_args: '-fsanitize=fuzzer', kwargs: kwargs)]
  else
    # Compiled in every build, so that a change of API cannot break it unseen.
    programs = [static_library('fuzz-' + name, name + '.c', kwargs: kwargs)]
  endif
  if fs.exists(name + '_seeds.c')
    programs += executable('seeds-' + name, name + '_seeds.c', kwargs: kwargs)
  endif
  alias_target('fuzzer-' + name, programs)
endforeach
