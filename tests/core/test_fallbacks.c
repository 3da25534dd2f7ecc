/* Whatever a backend leaves out or cannot do, the core does another way with the same result. */
#include "harness/model.h"

static void assert_everything_works(mock *m)
{
    devbuf_device *device = a_device_of(m, ""), *peer = a_device_of(m, ":1");
    devbuf_queue *queues[] = {a_queue(device), a_queue(device), a_queue(peer)};
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(a_pool(device), 9000, NULL, &block));
    assert_ok(devbuf_buffer_write(keep(KEPT_BUFFER, block), 0, some_bytes(9000, 1), 9000));
    const modelled subjects[] = {model_of(block, 1), model_of(a_buffer(device, 9000, 2), 2),
                                 model_of(a_buffer(peer, 9000, 3), 3), model_of(a_host_buffer(device, 9000, 4), 4),
                                 model_of(a_registration(device, some_bytes(9000, 5), 9000, 0), 5)};
    assert_ok(take_random_walk(&(random_walk){subjects, COUNT_OF(subjects), queues, COUNT_OF(queues), 1, 400}));
    for (size_t i = 0; i < COUNT_OF(subjects); i++)
        assert_matches(subjects[i]);
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        release_now(queues[i]);
}

TEST(each_optional_slot_may_be_null)
{
#define SLOT(member) offsetof(mock, member)
    const size_t slots[] = {
        SLOT(table.memory),      SLOT(table.streams),        SLOT(table.ranges),       SLOT(table.run),
        SLOT(devices.options),   SLOT(devices.adopt),        SLOT(devices.native),     SLOT(memory.wrap),
        SLOT(memory.alloc_host), SLOT(memory.register_host), SLOT(memory.is_pageable), SLOT(streams.adopt),
        SLOT(streams.native),    SLOT(streams.check),        SLOT(streams.follow),     SLOT(streams.submit_batch)};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        mock *m = a_mock();
        memset((char *)m + slots[i], 0, sizeof(void *));
        assert_everything_works(m);
    }
}

TEST(each_optional_slot_may_answer_unsupported)
{
    const mock_slot slots[] = {MOCK_RUN,    MOCK_ALLOC_HOST,   MOCK_REGISTER_HOST, MOCK_RESERVE,
                               MOCK_SUBMIT, MOCK_SUBMIT_BATCH, MOCK_FOLLOW};
    mock *refusing_all = a_mock();
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        mock *m = a_mock();
        mock_fail(m, slots[i], MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
        mock_fail(refusing_all, slots[i], MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
        assert_everything_works(m);
    }
    assert_everything_works(refusing_all);
}

TEST(a_slot_whose_ability_the_device_clears_is_not_called)
{
    mock *m = a_mock();
    m->lacks = ~(uint64_t)DEVBUF_CAN_SHARE_OBJECTS;
    assert_everything_works(m);
    const mock_slot slots[] = {MOCK_RUN, MOCK_ALLOC_HOST, MOCK_REGISTER_HOST, MOCK_RESERVE, MOCK_STREAM_CREATE};
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        assert_int_equal(mock_calls(m, slots[i]), 0);
}

TEST(abilities_follow_the_slots)
{
    uint64_t all = (DEVBUF_CAN_SHARE_OBJECTS << 1) - 1 - DEVBUF_CAN_HOST_POINTER;
    assert_int_equal(info_of(a_device("mock")).abilities, all);
    mock *m = a_mock();
    m->memory.wrap = NULL;
    m->memory.register_host = NULL;
    m->table.ranges = NULL;
    m->table.flags = DEVBUF_BACKEND_THREAD_SAFE;
    assert_int_equal(info_of(a_device_of(m, "")).abilities,
                     all - DEVBUF_CAN_WRAP - DEVBUF_CAN_REGISTER_HOST - DEVBUF_CAN_GROW - DEVBUF_CAN_SHARE_OBJECTS);
}

TEST(what_has_no_fallback_is_unsupported)
{
    mock *m = a_mock();
    m->devices.adopt = NULL;
    m->devices.native = NULL;
    m->streams.adopt = NULL;
    m->streams.native = NULL;
    assert_ok(mock_install(m, the.env, "mine"));
    devbuf_device *device = a_device("mine"), *adopted = NULL;
    devbuf_queue *queue = NULL;
    void *handle = NULL;
    assert_fails(devbuf_device_adopt(the.env, "mine", m, NULL, &adopted), DEVBUF_ERR_UNSUPPORTED, "mine");
    assert_fails(devbuf_device_native(device, &handle, NULL), DEVBUF_ERR_UNSUPPORTED, "mine");
    assert_fails(devbuf_queue_adopt(device, NULL, &queue), DEVBUF_ERR_UNSUPPORTED, "mine");
    assert_fails(devbuf_queue_native(a_queue(device), 0, &handle), DEVBUF_ERR_UNSUPPORTED, "mine");
}

TEST(host_memory_says_whether_it_was_really_pinned)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    const uint32_t wishes = DEVBUF_HOST_MAPPED | DEVBUF_HOST_READ_ONLY;
    assert_int_equal(devbuf_buffer_host_flags(a_host_buffer(device, 64, 1)), DEVBUF_HOST_PINNED);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, some_bytes(64, 1), 64, wishes)),
                     DEVBUF_HOST_PINNED | wishes);
    mock_fail(m, MOCK_ALLOC_HOST, 1, DEVBUF_ERR_UNSUPPORTED);
    mock_fail(m, MOCK_REGISTER_HOST, 1, DEVBUF_ERR_UNSUPPORTED);
    assert_int_equal(devbuf_buffer_host_flags(a_host_buffer(device, 64, 1)), 0);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, some_bytes(64, 1), 64, wishes)),
                     DEVBUF_HOST_READ_ONLY);
}

TEST(host_memory_is_ordinary_once_pinned_memory_has_run_out)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    mock_fail(m, MOCK_ALLOC_HOST, MOCK_EVERY_CALL, DEVBUF_ERR_NO_MEMORY);
    mock_fail(m, MOCK_REGISTER_HOST, MOCK_EVERY_CALL, DEVBUF_ERR_NO_MEMORY);
    devbuf_buffer *host = a_host_buffer(device, 64, 1), *buffer = a_blank_buffer(device, 64);
    assert_int_equal(devbuf_buffer_host_flags(host), 0);
    assert_int_equal(devbuf_buffer_host_flags(a_registration(device, some_bytes(64, 1), 64, DEVBUF_HOST_MAPPED)), 0);
    assert_ok(devbuf_buffer_copy(buffer, 0, host, 0, 64));
    assert_buffer_has_seed(buffer, 1);
}

TEST(a_slot_that_can_do_the_work_does_it_in_one_call)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 1000), *peer = a_blank_buffer(a_device_of(m, ":1"), 1000);
    devbuf_buffer *host = a_host_buffer(device, 1000, 1);
    const devbuf_rows rows = {10, 5, 20, 30};
    assert_ok(devbuf_buffer_fill(buffer, 0, 1000, "abcd", 4));
    assert_ok(devbuf_buffer_copy(buffer, 0, buffer, 500, 500));
    assert_ok(devbuf_buffer_copy(peer, 0, buffer, 0, 500));
    assert_ok(devbuf_buffer_copy_rows(buffer, 0, buffer, 500, &rows));
    assert_ok(devbuf_buffer_copy_rows(buffer, 0, host, 0, &rows));
    assert_ok(devbuf_buffer_copy_rows(host, 0, buffer, 0, &rows));
    assert_int_equal(mock_calls(m, MOCK_RUN), 6);
    assert_int_equal(mock_calls(m, MOCK_UPLOAD) + mock_calls(m, MOCK_DOWNLOAD), 0);
}

TEST(a_real_failure_of_an_optional_slot_is_not_hidden_by_a_fallback)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 64), *made = NULL;
    unsigned char *bytes = some_bytes(64, 1);
    mock_fail(m, MOCK_RUN, 1, DEVBUF_ERR_DRIVER);
    mock_fail(m, MOCK_ALLOC_HOST, 1, DEVBUF_ERR_DRIVER);
    mock_fail(m, MOCK_REGISTER_HOST, 1, DEVBUF_ERR_EXISTS);
    assert_fails(devbuf_buffer_fill(buffer, 0, 64, "x", 1), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_fails(devbuf_buffer_alloc_host(device, 64, 0, &made), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_fails(devbuf_buffer_register_host(device, bytes, 64, 0, NULL, NULL, &made), DEVBUF_ERR_EXISTS,
                 MOCK_FAILURE_TEXT);
    a_registration(device, bytes, 64, 0);

    mock_fail(m, MOCK_DESCRIBE, 1, DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_buffer_alloc(device, 64, NULL, &made), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_int_equal(mock_snapshot(m).used_bytes, 64);
    assert_int_equal(counters_of(device).live_bytes, 64);
}

TEST(zero_bytes_reach_no_backend)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 64), *wrapped = NULL;
    devbuf_native native = native_of(buffer);
    devbuf_queue *queue = a_queue(device);
    mock before = mock_snapshot(m);
    a_blank_buffer(device, 0);
    a_host_buffer(device, 0, 0);
    a_registration(device, &native, 0, 0);
    assert_ok(devbuf_buffer_wrap(device, &native, 0, NULL, NULL, &wrapped));
    devbuf_buffer_release(wrapped);
    assert_ok(devbuf_buffer_write(buffer, 64, "", 0));
    assert_ok(devbuf_buffer_fill(buffer, 3, 0, "ab", 2));
    assert_ok(devbuf_queue_copy(queue, buffer, 0, buffer, 0, 0, NULL));
    assert_ok(devbuf_queue_copy_rows(queue, buffer, 0, buffer, 0, &(devbuf_rows){8, 0, 8, 8}, NULL));
    assert_ok(devbuf_queue_copy_batch(queue, &(devbuf_copy){buffer, 0, buffer, 8, 0}, 1, NULL));
    assert_finishes(queue);
    for (mock_slot slot = MOCK_MALLOC; slot <= MOCK_SUBMIT_BATCH; slot++)
        assert_int_equal(mock_calls(m, slot), before.slots[slot].calls);
}
