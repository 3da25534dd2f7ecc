#include "ranks.h"

#include <stdio.h>

enum { MAX_CASES = 64 };

static devbuf_env *env;
static char **specs;
static const scenario *current;

static void run_rank(devbuf_comm *comm)
{
    int32_t rank = devbuf_comm_rank(comm);
    assert_int_equal(devbuf_comm_size(comm), RANKS);
    test_rank me = {.env = env, .device = open_device(env, specs[rank != 0]), .comm = comm, .rank = rank};
    current->run(&me);
    if (me.comm)
        assert_ok(devbuf_comm_barrier(me.comm));
    devbuf_comm_release(me.comm);
    devbuf_device_release(me.device);
}

static void run_case(void **state)
{
    current = *state;
    run_on_ranks(env, &(devbuf_comm_options){.struct_size = sizeof(devbuf_comm_options), .buffered_limit = POOL_SIZE},
                 run_rank);
}

static int run_list(const scenario *list)
{
    struct CMUnitTest tests[MAX_CASES];
    size_t count = 0;
    for (; list[count].run; count++)
        tests[count] =
            (struct CMUnitTest){.name = list[count].name, .test_func = run_case, .initial_state = (void *)&list[count]};
    return _cmocka_run_group_tests("ranks", tests, count, NULL, NULL);
}

int run_scenarios(int argc, char **argv)
{
    /* A failed check must end the program from any thread, since the other ranks would wait for ever. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    cmocka_set_test_filter(getenv("DEVBUF_TEST_FILTER"));
    env = make_env();
    specs = argv + 1;
    assert_true(argc >= 3);
    /* PoCL's LLVM gives the thread that starts it a signal stack, which trips AddressSanitizer if that thread ends. */
    for (int i = 1; i < argc; i++)
        devbuf_device_release(open_device(env, argv[i]));
    int failures = run_list(matching_scenarios) + run_list(failure_scenarios) + run_list(transport_scenarios);
    for (; specs + 1 < argv + argc; specs += 2) {
        printf("From %s to %s\n", specs[0], specs[1]);
        failures += run_list(transfer_scenarios) + run_list(ordering_scenarios);
    }
    devbuf_env_release(env);
    return failures != 0;
}
