share_peer = declare_dependency(sources: files('peer.c'), dependencies: test_support)
share_test_kwargs = {'suite': 'share', 'depends': test_depends, 'timeout': 300}

test_shared_buffers = executable('test_shared_buffers', 'test_buffers.c', dependencies: share_peer)
foreach name, spec : test_devices
  test(name + '-sharing', test_shared_buffers, env: test_env + {'DEVBUF_TEST_DEVICE': spec}, kwargs: share_test_kwargs)
endforeach

foreach name : ['conditions', 'bad_input']
  test('shared-' + name.replace('_', '-'),
    executable('test_shared_' + name, 'test_' + name + '.c', dependencies: share_peer),
    env: test_env, kwargs: share_test_kwargs)
endforeach
