/* Long runs leave nothing behind. */
#include "harness/jobs.h"

enum { OPERATIONS = 10000000, BATCH = 1000 };

static void assert_memory_stays_flat(const char *spec)
{
    devbuf_device *device = a_device(spec);
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, 32);
    devbuf_condition *batches = a_condition();
    uint64_t warm_kib = 0;
    for (uint64_t batch = 0; batch < OPERATIONS / BATCH; batch++) {
        devbuf_buffer *scratch = NULL;
        uint64_t got = 0;
        assert_ok(devbuf_buffer_alloc(device, 8, NULL, &scratch));
        assert_ok(devbuf_queue_after(queue, (devbuf_request){batches, batch}));
        for (int done = 0; done < BATCH; done += 4) {
            assert_ok(devbuf_queue_fill(queue, buffer, 0, 32, "-", 1, NULL));
            assert_ok(devbuf_queue_write(queue, scratch, 0, &batch, 8, NULL));
            assert_ok(devbuf_queue_copy(queue, buffer, 8, scratch, 0, 8, NULL));
            assert_ok(devbuf_queue_read(queue, &got, buffer, 8, 8, NULL));
        }
        devbuf_buffer_release(scratch);
        assert_ok(devbuf_queue_signal(queue, batches, 1));
        assert_finishes(queue);
        assert_int_equal(got, batch);
        if (batch == 0)
            warm_kib = process_figure("RssAnon");
    }
    assert_in_range(process_figure("RssAnon"), 0, warm_kib + 1023);
}

TEST(ten_million_operations_on_a_worker_grow_memory_by_under_a_mib)
{
    assert_memory_stays_flat("cpu?strict=on");
}

TEST(ten_million_operations_on_a_stream_grow_memory_by_under_a_mib)
{
    assert_memory_stays_flat("mock");
}
