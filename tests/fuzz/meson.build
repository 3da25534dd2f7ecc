# Each NAME has NAME.c, and here what else it needs. It may have NAME.dict, and NAME_seeds.c: a program that writes
# first inputs into the folder of its argument.
fuzzers = {}
if is_variable('devbuf_weights_dep')
  weights_input = declare_dependency(dependencies: weight_files, link_with: static_library('weights-input',
    'weights_input.c', dependencies: weight_files, link_with: six_backend))
  fuzzers += {'gguf': weights_input, 'safetensors': weights_input}
endif
if 'remote' in plugins
  # The empty header only makes the cpu plugin be built first.
  fuzzers += {'remote': declare_dependency(dependencies: remote_server,
    compile_args: '-DCPU_PLUGIN="@0@"'.format(plugins['cpu'].full_path()),
    sources: custom_target(output: 'cpu-is-built.h', command: ['touch', '@OUTPUT@'], depends: plugins['cpu']))}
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
