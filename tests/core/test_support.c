/* The helpers in core/support, which the whole tree shares. */
#include "harness/fixture.h"

#include "support/clock.h"
#include "support/hash.h"
#include "support/heap.h"
#include "support/thread.h"

TEST(a_hash_table_agrees_with_an_array_whether_or_not_it_gets_its_segments)
{
    enum { KEYS = 5000, STEPS = 60000 };
    static dvb_hash_link links[KEYS];
    for (uint64_t grows_every = 1; grows_every <= 10000; grows_every *= 100) {
        bool is_present[KEYS] = {false};
        dvb_hash table = {0};
        uint64_t seed = grows_every;
        for (uint64_t step = 0; step < STEPS; step++) {
            const uint64_t i = random_below(&seed, KEYS), key = i % 2 ? i << 8 : i << 32;
            if (step % grows_every == 0)
                dvb_hash_grow(&table);
            assert_ptr_equal(dvb_hash_find(&table, key), is_present[i] ? &links[i] : NULL);
            if (is_present[i])
                assert_ptr_equal(dvb_hash_remove(&table, key), &links[i]);
            else
                dvb_hash_insert(&table, &links[i], key);
            is_present[i] = !is_present[i];
        }
        assert_true(grows_every > 100 || table.last_bucket >= table.count);
        dvb_hash_deinit(&table);
    }
}

TEST(durations_are_read_as_people_type_them)
{
    const struct {
        const char *text;
        uint64_t default_unit, ns;
    } good[] = {{"50us", 0, 50000}, {" 2.5 S ", 0, 2500000000},     {".5ms", 0, 500000}, {"0", 0, 0},
                {"7ns", 0, 7},      {"10", DVB_SECOND, 10000000000}};
    uint64_t ns = 1;
    for (size_t i = 0; i < sizeof good / sizeof *good; i++) {
        assert_true(dvb_duration_parse(good[i].text, good[i].default_unit, &ns));
        assert_int_equal(ns, good[i].ns);
    }
    const char *bad[] = {"", "5", "ms", ".s", "-5ms", "1,5s", "5 kg", "5 s s", "99999999999999999999s", "20000000000s"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_false(dvb_duration_parse(bad[i], 0, &ns));
}

TEST(a_deadline_too_far_away_is_forever)
{
    assert_int_equal(dvb_deadline(DEVBUF_FOREVER - 1), DEVBUF_FOREVER);
    assert_int_equal(dvb_time_left(DEVBUF_FOREVER), DEVBUF_FOREVER);
    assert_int_equal(dvb_time_left(dvb_deadline(0)), 0);
}

static void *read_mask(void *mask)
{
    pthread_sigmask(SIG_SETMASK, NULL, mask);
    return NULL;
}

TEST(a_library_thread_takes_its_own_faults_but_not_the_programs_signals)
{
    sigset_t mask;
    pthread_t thread;
    assert_int_equal(dvb_thread_start(&thread, "devbuf-test", read_mask, &mask), 0);
    pthread_join(thread, NULL);
    assert_true(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPIPE));
    assert_false(sigismember(&mask, SIGSEGV) || sigismember(&mask, SIGBUS));
    read_mask(&mask);
    assert_false(sigismember(&mask, SIGINT));
}

TEST(a_heap_gives_its_smallest_key_whatever_is_inserted_and_removed)
{
    enum { NODES = 200, STEPS = 20000 };
    dvb_heap_node nodes[NODES];
    bool is_present[NODES] = {false};
    dvb_heap heap = {0};
    uint64_t seed = 1;
    for (int step = 0; step < STEPS; step++) {
        const size_t i = step % 3 == 0 && heap.min ? (size_t)(heap.min - nodes) : random_below(&seed, NODES);
        if (is_present[i])
            dvb_heap_remove(&heap, &nodes[i]);
        else
            dvb_heap_insert(&heap, &nodes[i], random_below(&seed, 300));
        is_present[i] = !is_present[i];
        uint64_t smallest = UINT64_MAX;
        for (size_t j = 0; j < NODES; j++)
            smallest = is_present[j] ? dvb_min(smallest, nodes[j].key) : smallest;
        assert_int_equal(heap.min ? heap.min->key : UINT64_MAX, smallest);
    }
}
