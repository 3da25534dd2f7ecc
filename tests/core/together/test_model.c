/* Seeded random operations from several threads against plain arrays, on every kind of buffer at once and with a
 * profile. Between walks, each thread replaces a block of a common pool that is at its limit, moves its bytes to other
 * pages of a reserved buffer, lets a pool of its own sleep, and has another process copy shared memory.
 * DEVBUF_TEST_SEED picks other operations. */
#include "harness/model.h"
#include "profile/fixture.h"
#include "share/peer.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>

enum { THREADS = 3, ROUNDS = 20, STEPS = 40, SIZE = 24 * 1024, QUEUES = 3, WINDOWS = 8, SLEEPER_PAGES = 2 };
enum { BLOCK, WINDOW, SLEEPING_BLOCK, CACHED_FILE, DIRECT_FILE, SENT, RETURNED, ON_PEER, SUBJECTS };

typedef struct common {
    devbuf_queue *queues[QUEUES];
    devbuf_pool *pool;
    _Atomic(devbuf_buffer *) evictable[THREADS];
    _Atomic uint64_t evictions;
    uint64_t page;
    bool can_grow;
} common;

typedef struct worker {
    common *all;
    uint64_t index, seed;
    modelled subjects[SUBJECTS];
    devbuf_buffer *cache, *backup;
    uint64_t window;
    devbuf_pool *sleeper;
    devbuf_condition *asked, *answered;
} worker;

/* ---- The other process ---- */

/* Queues every round's copy at the start, so that only the shared conditions order them. */
static void copy_when_asked(int socket)
{
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, device_under_test());
    devbuf_queue *queues[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        devbuf_buffer *sent = receive_buffer(socket, device), *returned = receive_buffer(socket, device);
        devbuf_condition *asked = receive_condition(socket, env), *answered = make_condition(env);
        send_condition(socket, answered);
        queues[i] = make_queue(device);
        for (uint64_t round = 1; round <= ROUNDS; round++) {
            assert_ok(devbuf_queue_after(queues[i], (devbuf_request){.condition = asked, .value = round}));
            assert_ok(devbuf_queue_copy(queues[i], returned, 0, sent, 0, SIZE, NULL));
            assert_ok(devbuf_queue_signal(queues[i], answered, 1));
        }
    }
    await_word(socket);
}

/* The fixture owns main, and the C library gives a constructor the same arguments. */
__attribute__((constructor)) static void become_peer_if_asked(int argc, char **argv)
{
    play_role_if_peer(argc, argv, (const role[]){{.name = "copier", .play = copy_when_asked}, {0}});
}

/* ---- A thread's round ---- */

static bool evict(void *user, devbuf_pool *pool, uint64_t size)
{
    (void)pool, (void)size;
    common *all = user;
    for (size_t i = 0; i < THREADS; i++) {
        devbuf_buffer *block = atomic_exchange(&all->evictable[i], NULL);
        all->evictions += block != NULL;
        devbuf_buffer_release(block);
    }
    return true; /* The blocks that the threads need fit, once they have released their old ones. */
}

/* Queues a copy of the subject into `buffer`, which takes its place. Gives the old buffer back in `buffer`. */
static devbuf_status move_subject(devbuf_queue *queue, modelled *subject, devbuf_buffer **buffer)
{
    devbuf_buffer *old = subject->buffer;
    subject->buffer = *buffer;
    *buffer = old;
    return devbuf_queue_copy(queue, subject->buffer, 0, old, 0, SIZE, NULL);
}

/* The bytes wait in a file meanwhile, so that a thread never needs two blocks. */
static devbuf_status replace_block(worker *self, devbuf_queue *queue)
{
    common *all = self->all;
    modelled *block = &self->subjects[BLOCK], file = self->subjects[DIRECT_FILE];
    TRY(model_copy(queue, file, 0, *block, 0, SIZE));
    devbuf_buffer_release(atomic_exchange(&all->evictable[self->index], block->buffer));
    TRY(devbuf_pool_alloc(all->pool, SIZE, queue, &block->buffer));
    devbuf_buffer_set_label(block->buffer, "block");
    return model_copy(queue, *block, 0, file, 0, SIZE);
}

/* Each window has two pages of its own, and lies across the border between them. */
static devbuf_status open_window(worker *self, devbuf_buffer **out)
{
    const uint64_t offset = (2 * self->window + 1) * self->all->page - 1 - random_below(&self->seed, SIZE - 1);
    TRY(devbuf_buffer_view(self->cache, offset, SIZE, out));
    return self->all->can_grow ? devbuf_buffer_commit(*out, 0, SIZE) : DEVBUF_OK;
}

static devbuf_status move_window(worker *self, devbuf_queue *queue)
{
    const uint64_t old = self->window, window_size = 2 * self->all->page;
    devbuf_buffer *view = NULL;
    self->window = (old + 1 + random_below(&self->seed, WINDOWS - 1)) % WINDOWS;
    TRY(open_window(self, &view));
    TRY(move_subject(queue, &self->subjects[WINDOW], &view));
    devbuf_buffer_release(view);
    return self->all->can_grow ? devbuf_buffer_decommit(self->cache, old * window_size, window_size) : DEVBUF_OK;
}

static devbuf_status sleep_and_wake(worker *self, devbuf_queue *queue)
{
    modelled block = self->subjects[SLEEPING_BLOCK];
    TRY(model_copy(queue, block, 0, self->subjects[WINDOW], 0, SIZE / 2));
    const devbuf_status status = devbuf_pool_sleep(self->sleeper, self->backup, PATIENCE_NS);
    if (!self->all->can_grow) {
        REQUIRE(status == DEVBUF_ERR_UNSUPPORTED);
        return DEVBUF_OK;
    }
    TRY(status);
    REQUIRE(model_copy(queue, self->subjects[SENT], 0, block, 0, SIZE) == DEVBUF_ERR_UNAVAILABLE);
    return devbuf_pool_wake(self->sleeper);
}

static devbuf_status ask_other_process(worker *self, devbuf_queue *queue, uint64_t round)
{
    modelled *subjects = self->subjects;
    TRY(model_copy(queue, subjects[SENT], 0, subjects[BLOCK], 0, SIZE / 2));
    TRY(devbuf_queue_signal(queue, self->asked, 1));
    TRY(devbuf_queue_after(queue, (devbuf_request){.condition = self->answered, .value = round}));
    memcpy(subjects[RETURNED].bytes, subjects[SENT].bytes, SIZE);
    return model_copy(queue, subjects[CACHED_FILE], 0, subjects[RETURNED], 0, SIZE);
}

static devbuf_status work(void *argument)
{
    static devbuf_status (*const changes[])(worker *, devbuf_queue *) = {replace_block, move_window, sleep_and_wake};
    worker *self = argument;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        TRY(take_random_walk(&(random_walk){.subjects = self->subjects,
                                            .subject_count = SUBJECTS,
                                            .queues = self->all->queues,
                                            .queue_count = QUEUES,
                                            .seed = random_next(&self->seed),
                                            .steps = STEPS}));
        devbuf_queue *queue = self->all->queues[random_below(&self->seed, QUEUES)];
        TRY(replace_block(self, queue));
        TRY(ask_other_process(self, queue, round));
        for (int i = 0; i < 3; i++)
            TRY(changes[random_below(&self->seed, COUNT_OF(changes))](self, queue));
        TRY(devbuf_queue_finish(queue, PATIENCE_NS));
    }
    return DEVBUF_OK;
}

/* ---- Setting up ---- */

static devbuf_pool *a_pool_with(devbuf_pool_options options)
{
    devbuf_pool *pool = NULL;
    options.struct_size = sizeof options;
    assert_ok(devbuf_pool_create(the.device, &options, &pool));
    return keep(KEPT_POOL, pool);
}

/* The threads' ranges of the file share pages with each other, and the two kinds of range do too. */
static void make_worker(worker *self, int fd, devbuf_device *other_device, int socket)
{
    const uint64_t page = self->all->page, cache_size = 2 * WINDOWS * page, backup_size = SLEEPER_PAGES * page;
    const uint64_t in_file = 5 + self->index * 2 * SIZE;
    devbuf_buffer *buffers[SUBJECTS] = {
        [CACHED_FILE] = a_file_buffer(the.device, fd, in_file, SIZE, DEVBUF_FILE_WRITABLE),
        [DIRECT_FILE] = a_file_buffer(the.device, fd, in_file + SIZE, SIZE, DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT),
        [SENT] = keep(KEPT_BUFFER, make_shareable(the.device, SIZE, 0)),
        [RETURNED] = keep(KEPT_BUFFER, make_shareable(the.device, SIZE, 0)),
        [ON_PEER] = a_blank_buffer(other_device, SIZE)};
    assert_ok(devbuf_pool_alloc(self->all->pool, SIZE, NULL, &buffers[BLOCK]));

    assert_ok((self->all->can_grow ? devbuf_buffer_reserve : devbuf_buffer_alloc)(the.device, cache_size, NULL,
                                                                                  &self->cache));
    keep(KEPT_BUFFER, self->cache);
    assert_ok(open_window(self, &buffers[WINDOW]));

    self->sleeper = a_pool_with((devbuf_pool_options){.limit = backup_size});
    assert_ok(devbuf_pool_alloc(self->sleeper, SIZE, NULL, &buffers[SLEEPING_BLOCK]));
    keep(KEPT_BUFFER, buffers[SLEEPING_BLOCK]);
    self->backup = self->index == 0   ? a_file_buffer(the.device, fd, MIB, backup_size, DEVBUF_FILE_WRITABLE)
                   : self->index == 1 ? a_host_buffer(the.device, backup_size, 0)
                                      : a_blank_buffer(other_device, backup_size);

    for (size_t i = 0; i < SUBJECTS; i++) {
        self->subjects[i] = model_of(buffers[i], random_next(&self->seed));
        assert_ok(devbuf_buffer_write(buffers[i], 0, self->subjects[i].bytes, SIZE));
    }
    send_buffer(socket, buffers[SENT], DEVBUF_EXPORT_READ_ONLY);
    send_buffer(socket, buffers[RETURNED], 0);
    send_condition(socket, self->asked = a_condition());
    self->answered = keep(KEPT_CONDITION, receive_condition(socket, the.env));
}

/* ---- The profile ---- */

/* Each memory counter must be back at zero by its latest event. */
static void assert_counters_end_at_zero(const json_t *events)
{
    json_t *latest = json_object(), *event = NULL;
    for (size_t i = 0; i < json_array_size(events); i++) {
        event = json_array_get(events, i);
        const json_t *known = json_object_get(latest, text_of(event, "name"));
        if (has_text(event, "ph", "C") && (!known || number_of(known, "ts") <= number_of(event, "ts")))
            json_object_set(latest, text_of(event, "name"), event);
    }
    assert_true(json_object_size(latest) > THREADS);
    const char *name = NULL;
    json_object_foreach(latest, name, event)
    {
        const json_t *values = args_of(event);
        if (number_of(values, "live") + number_of(values, "reserved") + number_of(values, "pending") != 0)
            fail_msg("the counter \"%s\" does not end at zero", name);
    }
    json_decref(latest);
}

static void assert_profile_is_whole(const char *path)
{
    const int fd = a_descriptor(path, O_RDONLY);
    assert_eventually(flock(fd, LOCK_EX | LOCK_NB) == 0); /* The writer holds the lock until it ends. */
    const json_t *events = load_trace(path);
    assert_int_equal(count_events(events, "allocate", NULL), count_events(events, "release", NULL));
    assert_true(count_events(events, "label", "block") >= THREADS * ROUNDS);
    assert_int_equal(count_events(events, "release", "block"), count_events(events, "label", "block"));
    assert_counters_end_at_zero(events);
}

TEST(every_feature_at_once_from_many_threads_matches_the_model)
{
    skip_without_robust_futexes();
    const peer other = start_peer("copier");
    const char *profile = start_profiling();
    devbuf_device *other_device = a_device("cpu?strict=on");
    const int fd = a_descriptor(a_file("subjects", "", 0), O_RDWR);
    static common all;
    static worker workers[THREADS];
    all = (common){.queues = {a_queue(the.device), a_queue(the.device), a_queue(other_device)},
                   .can_grow = can(the.device, DEVBUF_CAN_GROW)};
    all.page = all.can_grow ? info_of(the.device).page_size : 64 * KIB;
    all.pool = a_pool_with((devbuf_pool_options){
        .limit = (THREADS + 1) * SIZE, .flags = DEVBUF_POOL_QUEUE_ORDERED, .on_pressure = evict, .user = &all});
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.all = &all, .index = i, .seed = first_seed() * THREADS + i};
        make_worker(&workers[i], fd, other_device, other.socket);
    }

    run_jobs(work, workers, sizeof *workers, THREADS);

    tell(other.socket);
    finish_peer(other);
    assert_true(all.evictions > 0);
    for (size_t i = 0; i < THREADS; i++) {
        for (size_t j = 0; j < SUBJECTS; j++)
            assert_matches(workers[i].subjects[j]);
        devbuf_buffer_release(workers[i].subjects[BLOCK].buffer);
        devbuf_buffer_release(workers[i].subjects[WINDOW].buffer);
        devbuf_buffer_release(all.evictable[i]);
    }
    release_all_but_memory();
    assert_profile_is_whole(profile);
}
