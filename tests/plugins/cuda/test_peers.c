/* Copies between two devices. */
#include "fixture.h"

static void need_peers(void)
{
    int can_reach = 0;
    need_two_gpus();
    assert_cu(cuDeviceCanAccessPeer(&can_reach, 0, 1));
    if (!can_reach)
        skip();
}

/* Copies both ways, blocking and on the queue of each side. Says whether the driver did it without the host. */
static bool copy_between(const char *first_spec, const char *second_spec)
{
    devbuf_env *env = make_spied_env();
    devbuf_device *devices[] = {open_device(env, first_spec), open_device(env, second_spec)};
    bool direct = true;
    for (int way = 0; way < 6; way++) {
        devbuf_buffer *dst = make_buffer(devices[way % 2], 70001, 0), *src = make_buffer(devices[!(way % 2)], 70001, 9);
        uint64_t before = spy_calls("cuMemcpyDtoHAsync");
        if (way < 4) {
            devbuf_queue *queue = make_queue(devices[way / 2]);
            assert_ok(devbuf_queue_copy(queue, dst, 0, src, 0, 70001, NULL));
            devbuf_queue_release(queue);
        } else {
            assert_ok(devbuf_buffer_copy(dst, 0, src, 0, 70001));
        }
        direct = direct && spy_calls("cuMemcpyDtoHAsync") == before;
        assert_buffer_has_seed(dst, 9);
        devbuf_buffer_release(dst);
        devbuf_buffer_release(src);
    }
    devbuf_device_release(devices[0]);
    devbuf_device_release(devices[1]);
    devbuf_env_release(env);
    return direct;
}

static void two_opens_of_one_gpu_copy_directly(void **state)
{
    (void)state;
    assert_true(copy_between("cuda:0", "cuda:0"));
}

static void peers_copy_directly_and_enable_access_once(void **state)
{
    (void)state;
    need_peers();
    assert_true(copy_between("cuda:0", "cuda:1"));
    assert_int_equal(spy_calls("cuMemcpyPeerAsync"), 6);
    assert_in_range(spy_calls("cuCtxEnablePeerAccess"), 2, 4);
}

static void without_peer_access_the_copy_goes_through_the_host(void **state)
{
    (void)state;
    simulate(no_peer_access, true);
    assert_false(copy_between("cuda:0", "cuda:1"));

    simulate(no_peer_access, false);
    assert_false(copy_between("cuda:0?peer=off", "cuda:1"));
    assert_int_equal(fake_cuda_calls("cuCtxEnablePeerAccess"), 0);

    fake_cuda_fail("cuCtxEnablePeerAccess", 1, CUDA_ERROR_TOO_MANY_PEERS);
    assert_false(copy_between("cuda:0", "cuda:1"));
}

static void assert_peer_may_write(const devbuf_buffer *block, int peer)
{
    unsigned long long flags = 0;
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = peer};
    assert_cu(cuMemGetAccess(&flags, &location, address_of(block) + devbuf_buffer_size(block) - 1));
    assert_int_equal(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

static void peers_reach_the_present_and_future_pages_of_a_pool(void **state)
{
    (void)state;
    need_peers();
    devbuf_env *env = make_spied_env();
    devbuf_device *devices[] = {open_device(env, "cuda:0"), open_device(env, "cuda:1")};
    devbuf_pool *pools[] = {make_pool(devices[0], 0), make_pool(devices[1], 0)};
    devbuf_queue *queue = make_queue(devices[0]);
    devbuf_buffer *kept = take_block(pools[0], 2 * MIB, NULL);

    /* Each round needs more pages than the one before, and the trim takes their access away with them. */
    for (uint64_t round = 0, size = 5 * MIB; round < 3; round++, size += 3 * MIB) {
        devbuf_buffer *src = take_block(pools[0], size, NULL), *dst = take_block(pools[1], size, NULL);
        assert_ok(devbuf_queue_fill(queue, src, 0, size, "p", 1, NULL));
        assert_ok(devbuf_queue_copy(queue, dst, 0, src, 0, size, NULL));
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
        assert_all_bytes(dst, 'p');
        assert_peer_may_write(src, 1);
        assert_peer_may_write(dst, 0);
        devbuf_buffer_release(src);
        devbuf_buffer_release(dst);
        assert_ok(devbuf_pool_trim(pools[1], 0));
    }
    assert_peer_may_write(kept, 1);
    assert_int_equal(spy_calls("cuMemcpyPeerAsync"), 3);
    if (has_controls())
        assert_int_equal(fake_cuda_count().staged_peer_copies, 0);

    devbuf_buffer_release(kept);
    devbuf_queue_release(queue);
    for (int i = 0; i < 2; i++) {
        devbuf_pool_release(pools[i]);
        devbuf_device_release(devices[i]);
    }
    devbuf_env_release(env);
}

static void access_is_enabled_again_for_a_peer_that_was_closed(void **state)
{
    (void)state;
    need_peers();
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *dst = make_buffer(device, 4096, 0);
    for (uint64_t opens = 1; opens <= 3; opens++) {
        devbuf_device *peer = open_device(devbuf_device_env(device), "cuda:1");
        devbuf_buffer *src = make_buffer(peer, 4096, opens);
        assert_ok(devbuf_buffer_copy(dst, 0, src, 0, 4096));
        assert_buffer_has_seed(dst, opens);
        assert_int_equal(spy_calls("cuCtxEnablePeerAccess"), 2 * opens);
        devbuf_buffer_release(src);
        devbuf_device_release(peer);
    }
    if (has_controls())
        assert_int_equal(fake_cuda_count().staged_peer_copies, 0);
    devbuf_buffer_release(dst);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(two_opens_of_one_gpu_copy_directly),
        cuda_test(peers_copy_directly_and_enable_access_once),
        cuda_test(without_peer_access_the_copy_goes_through_the_host),
        cuda_test(peers_reach_the_present_and_future_pages_of_a_pool),
        cuda_test(access_is_enabled_again_for_a_peer_that_was_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
