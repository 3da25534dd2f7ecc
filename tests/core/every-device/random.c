/* Seeded random operations against plain arrays. DEVBUF_TEST_SEED picks other ones. */
#include "harness/model.h"

enum { SUBJECTS = 7, THREADS = 4 };

static void make_subjects(modelled subjects[SUBJECTS], devbuf_buffer *first, devbuf_device *peer)
{
    uint64_t size = devbuf_buffer_size(first);
    assert_ok(devbuf_buffer_write(first, 0, some_bytes(size, 1), size));
    subjects[0] = model_of(first, 1);
    subjects[1] = (modelled){a_view(first, 1001, size / 2), subjects[0].bytes + 1001};
    subjects[2] = model_of(a_buffer(the.device, size + 3, 2), 2);
    subjects[3] = model_of(a_buffer(the.device, 777, 3), 3);
    subjects[4] = model_of(a_host_buffer(the.device, size, 4), 4);
    subjects[5] = model_of(a_registration(the.device, some_bytes(size, 5), size, 0), 5);
    subjects[6] = model_of(a_buffer(peer, size, 6), 6);
}

static void assert_all_match(const modelled subjects[SUBJECTS])
{
    for (size_t i = 0; i < SUBJECTS; i++)
        assert_matches(subjects[i]);
}

static void walk_with(const char *peer_spec, size_t queue_count)
{
    devbuf_device *peer = a_device(peer_spec);
    devbuf_queue *queues[] = {a_queue(the.device), a_queue(the.device), a_queue(peer)};
    modelled subjects[SUBJECTS];
    make_subjects(subjects, a_blank_buffer(the.device, 200 * KIB), peer);
    assert_ok(take_random_walk(&(random_walk){subjects, SUBJECTS, queues, queue_count, first_seed(), 1000}));
    assert_all_match(subjects);
}

TEST(random_blocking_operations_match_the_model)
{
    walk_with("six", 0);
}

TEST(random_queued_operations_match_the_model_beside_another_backend)
{
    walk_with("mock:1", 3);
}

TEST(random_queued_operations_match_the_model_beside_the_same_backend)
{
    walk_with(device_under_test(), 3);
}

/* Each thread has its own bytes, but they share queues, devices and one allocation. */
TEST(random_operations_from_many_threads_match_the_model)
{
    const uint64_t size = 32 * KIB;
    devbuf_device *peer = a_device("cpu?strict=on");
    devbuf_queue *queues[] = {a_queue(the.device), a_queue(the.device), a_queue(peer)};
    devbuf_buffer *shared = a_blank_buffer(the.device, THREADS * size);
    modelled subjects[THREADS][SUBJECTS];
    random_walk walks[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        /* OpenCL leaves two queues' work on one allocation undefined, and blocking calls have queues of their own. */
        bool may_share = can(the.device, DEVBUF_CAN_SHARE_OBJECTS);
        make_subjects(subjects[i], may_share ? a_view(shared, i * size, size) : a_blank_buffer(the.device, size), peer);
        walks[i] = (random_walk){subjects[i], SUBJECTS, queues, COUNT_OF(queues), first_seed() * THREADS + i, 400};
    }
    run_jobs(take_random_walk, walks, sizeof *walks, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        assert_all_match(subjects[i]);
}

typedef struct churner {
    devbuf_queue *shared_queue;
    devbuf_pool *pool;
    devbuf_condition *rounds;
    uint64_t seed;
} churner;

/* Makes everything anew and drops it while it is in use. */
static devbuf_status churn_once(churner *self)
{
    uint64_t size = 8 * (1 + random_below(&self->seed, 2000)), stamp = random_next(&self->seed), got = 0;
    devbuf_queue *own = NULL;
    devbuf_buffer *src = NULL, *dst = NULL, *view = NULL;
    devbuf_request filled = {0};
    TRY(devbuf_queue_create(the.device, NULL, &own));
    TRY(devbuf_pool_alloc(self->pool, size, stamp % 2 ? self->shared_queue : NULL, &src));
    TRY(stamp % 3 ? devbuf_buffer_alloc(the.device, size, NULL, &dst)
                  : devbuf_buffer_alloc_host(the.device, size, 0, &dst));
    TRY(devbuf_buffer_view(dst, size - 8, 8, &view));
    TRY(devbuf_queue_fill(self->shared_queue, src, 0, size, &stamp, 8, &filled));
    TRY(devbuf_queue_after(own, filled));
    TRY(devbuf_queue_copy(own, dst, 0, src, 0, size, NULL));
    devbuf_buffer_release(src);
    devbuf_buffer_release(dst);
    TRY(devbuf_queue_read(own, &got, view, 0, 8, NULL));
    devbuf_buffer_release(view);
    TRY(devbuf_queue_signal(own, self->rounds, 1));
    TRY(devbuf_request_wait(filled, PATIENCE_NS));
    devbuf_queue_release(own);
    REQUIRE(got == stamp);
    return stamp % 16 ? DEVBUF_OK : devbuf_pool_trim(self->pool, 0);
}

enum { CHURN_ROUNDS = 50 };

static devbuf_status churn(void *argument)
{
    for (int round = 0; round < CHURN_ROUNDS; round++)
        TRY(churn_once(argument));
    return DEVBUF_OK;
}

TEST(many_threads_make_use_and_drop_queues_and_buffers)
{
    churner churners[THREADS] = {{a_queue(the.device), a_pool(the.device), a_condition()}};
    for (size_t i = 0; i < THREADS; i++) {
        churners[i] = churners[0];
        churners[i].seed = first_seed() * THREADS + i;
    }
    run_jobs(churn, churners, sizeof *churners, THREADS);
    assert_int_equal(devbuf_condition_value(churners[0].rounds), THREADS * CHURN_ROUNDS);
    release_now(churners[0].shared_queue);
    release_now(churners[0].pool);
    assert_eventually(counters_of(the.device).live_bytes == 0 && counters_of(the.device).host_bytes == 0);
}
