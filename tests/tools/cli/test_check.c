/* devbuf check finds each fault of faulty.c, and none in a plugin that is merely unusual. */
#include "run.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct fault {
    const char *name, *spec, *failing_case, *detail;
} fault;

static const fault faults[] = {
    {"upload_offset_ignored", "faulty", "write_changes_only_its_range/callbacks", "wrong bytes"},
    {"download_offset_ignored", "faulty", "read_gives_only_its_range/callbacks", "wrong bytes"},
    {"both_offset_ignored", "faulty", "write_changes_only_its_range/blocking", "after writing 1 bytes at offset 1"},
    {"both_offset_rounded", "faulty", "write_changes_only_its_range/queued", "wrong bytes"},
    {"upload_short", "faulty", "write_changes_only_its_range/callbacks", "wrong bytes"},
    {"download_short", "faulty", "round_trip/callbacks", "wrong bytes"},
    {"upload_short_when_large", "faulty", "large_transfers_are_exact/callbacks", "wrong bytes"},
    {"upload_long", "faulty", "write_changes_only_its_range/callbacks", "wrong bytes from offset 1 to 1"},
    {"download_long", "faulty", "read_gives_only_its_range/callbacks", "wrote past the destination's end"},
    {"both_long", "faulty", "copies_stay_inside_host_memory", ""},
    {"upload_unfinished", "faulty", "round_trip/callbacks", ""},
    {"aliased", "faulty", "buffers_do_not_alias/callbacks", "wrong bytes"},
    {"malloc_error_swallowed", "faulty", "impossible_allocation_fails", "succeeded"},
    {"upload_range_error_swallowed", "faulty", "bad_range_is_not_swallowed", "write past the end that gave OK"},
    {"download_range_error_swallowed", "faulty", "bad_range_is_not_swallowed", "read past the end that gave OK"},
    {"both_range_clamped", "faulty", "bad_range_is_not_swallowed", "cut short"},
    {"always_full", "faulty", "device_opens", "it is full"},
    {"object_leaks", "faulty", "objects_do_not_leak", "bytes of heap"},
    {"memory_leaks", "faulty", "objects_do_not_leak", "bytes of heap"},
    {"mapping_leaks", "faulty", "objects_do_not_leak", "bytes of address space"},
    {"file_leaks", "faulty", "objects_do_not_leak", "open files"},
    {"arena_leaks", "faulty", "freed_memory_comes_back", "freed memory leaks"},
    {"malloc_size_32", "faulty", "impossible_allocation_fails", "cut to 32 bits"},
    {"both_offset_32", "faulty", "offsets_pass_4gib", "wrong bytes"},
    {"upload_size_32", "faulty", "sizes_pass_4gib", "after writing 4297064448 bytes"},
    {"download_size_32", "faulty", "sizes_pass_4gib", "reading 4297064448 bytes"},
    {"refuses_to_load", "faulty", "plugins_load", "luck"},
    {"crash_in_load", "faulty", "plugins_load", "crashed"},
    {"crash_in_upload", "faulty", "round_trip/callbacks", "writing 1 bytes at offset 0: crashed"},
    {"exit_in_download", "faulty", "round_trip/queued", "exited, with status 0"},
    {"crash_in_exit", "faulty", "everything_closes", "crashed"},
    {"misaligned", "groups", "allocations_are_aligned", "no multiple of 4096"},
    {"custom_addresses_misaligned", "groups", "allocations_are_aligned", "no multiple of 4096"},
    {"host_memory_misaligned", "groups", "host_allocations_are_aligned", "no multiple of 8"},
    {"registered_memory_written_back", "groups", "read_only_pages_are_never_written", "crashed"},
    {"type_unheard_of", "groups", "description_is_consistent", "the type, 99"},
    {"host_bytes_taken_at_submit", "groups", "queue_orders_host_bytes", "wrong bytes"},
    {"host_bytes_taken_if_pinned", "groups", "queue_orders_host_bytes", "wrong bytes"},
    {"host_bytes_taken_if_pageable", "groups", "queue_orders_host_bytes", "wrong bytes"},
    {"host_bytes_taken_before_follow", "groups", "two_queues_order_host_bytes", "wrong bytes"},
    {"host_pointer_wrong", "groups", "host_pointer_shows_the_bytes", "wrong bytes"},
    {"handle_wrong", "groups", "native_handles_follow_views", "wrong bytes"},
    {"wrap_frees", "groups", "wrapped_memory_is_shared_and_not_freed", ""},
    {"fill_one_byte", "groups", "fill_repeats_its_pattern/thresholds_0", "with a pattern of 2"},
    {"copy_offset_ignored", "groups", "copy_moves_only_its_range/thresholds_0", "after copying"},
    {"pitch_ignored", "groups", "rows_leave_their_gaps_alone/queued", "rows of"},
    {"peer_copy_short", "groups", "copy_reaches_another_device/blocking", "wrong bytes"},
    {"event_too_early", "groups", "queue_runs_in_order", "wrong bytes"},
    {"decommit_offset_ignored", "groups", "range_grows_and_shrinks", "wrong bytes"},
    {"decommit_offset_ignored", "groups", "reserved_buffer_grows_and_shrinks/queued", "wrong bytes"},
    {"stream_leaks", "groups", "queues_do_not_leak", "bytes of heap"},
    {"device_leaks", "groups", "devices_do_not_leak", "bytes of heap"},
};

static const json_t *case_named(const outcome *run, const char *name)
{
    return find_in(array_of(run->json, "cases"), "name", name);
}

static void assert_case(const outcome *run, const char *name, const char *result, const char *detail)
{
    assert_contains(text_of(case_named(run, name), "detail"), detail);
    assert_string_equal(text_of(case_named(run, name), "result"), result);
}

/* Some machines, and ThreadSanitizer, have too little memory for the cases past 4 GiB. */
static bool can_pass_4gib(const char *name)
{
    const outcome *run =
        devbuf(0, "check", "faulty", "--json", "--timeout=600", "--case", name, "--plugin", faulty_plugin("none"));
    return strcmp(text_of(case_named(run, name), "result"), "passed") == 0;
}

static void fault_is_found(void **state)
{
    const fault *f = *state;
    bool is_huge = strstr(f->failing_case, "4gib");
    if (is_huge && !can_pass_4gib(f->failing_case))
        skip();
    const outcome *run = devbuf(1, "check", f->spec, "--json", "--case", f->failing_case, "--plugin",
                                faulty_plugin(f->name), "--timeout=600", is_huge ? NULL : "--quick");
    assert_case(run, f->failing_case, "failed", f->detail);
}

static void hang_is_a_failed_case_and_ends_the_run(void **state)
{
    (void)state;
    const outcome *run =
        devbuf(1, "check", "faulty", "--json", "--timeout=1", "--plugin", faulty_plugin("hang_in_load"));
    assert_case(run, "plugins_load", "failed", "hung");
    assert_case(run, "round_trip/callbacks", "skipped", "not run after plugins_load failed");

    /* On a starved machine, an earlier step may be the one that runs out of time. */
    run = devbuf(1, "check", "faulty", "--timeout=1", "--plugin", faulty_plugin("hang_in_download"));
    assert_contains(run->out, "hung, with no answer for 1 s");
    assert_contains(run->out, " 1 failed");
}

static void run_goes_on_after_a_crash(void **state)
{
    (void)state;
    const outcome *run = devbuf(1, "check", "faulty", "--json", "--quick", "--case=round_trip", "--case=description",
                                "--plugin", faulty_plugin("crash_in_download"));
    assert_case(run, "round_trip/queued", "failed", "crashed");
    assert_case(run, "description_is_consistent", "passed", "");
    assert_int_equal(number_of(run->json, "failed"), 4);
    assert_int_equal(number_of(run->json, "passed"), 4);
    assert_int_equal(number_of(run->json, "skipped"), 0);
}

static void sound_plugin_with_every_group_passes(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "groups", "--json", "--quick", "--plugin", faulty_plugin("none"));
    assert_int_equal(number_of(run->json, "failed"), 0);
    assert_int_equal(number_of(run->json, "passed") + number_of(run->json, "skipped"),
                     json_array_size(array_of(run->json, "cases")));
    for (size_t i = 0; i < COUNT(faults); i++)
        if (!strstr(faults[i].failing_case, "4gib"))
            assert_case(run, faults[i].failing_case, "passed", "");
}

static void sound_plugin_with_addresses_of_a_custom_kind_passes(void **state)
{
    (void)state;
    const outcome *run =
        devbuf(0, "check", "groups", "--json", "--quick", "--plugin", faulty_plugin("custom_addresses"));
    assert_case(run, "allocations_are_aligned", "passed", "");
    assert_case(run, "native_handles_follow_views", "passed", "");
}

static void alignment_is_skipped_where_no_address_can_be_seen(void **state)
{
    (void)state;
    static const char *const backends[] = {"faulty", "groups"};
    for (size_t i = 0; i < COUNT(backends); i++) {
        const outcome *run =
            devbuf(0, "check", backends[i], "--json", "--case=aligned", "--plugin", faulty_plugin("custom_handles"));
        assert_case(run, "allocations_are_aligned", "skipped", "shows no addresses");
    }
}

static void sound_plugin_that_follows_passes(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "groups", "--json", "--case=queue", "--plugin", faulty_plugin("follows"));
    assert_case(run, "two_queues_order_host_bytes", "passed", "");
}

static void what_a_plugin_cannot_show_is_skipped(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "faulty", "--json", "--quick", "--case=handles", "--case=host_",
                                "--case=read_only", "--plugin", faulty_plugin("none"));
    assert_case(run, "native_handles_follow_views", "skipped", "no native handles");
    assert_case(run, "host_allocations_are_aligned", "skipped", "allocates no host memory");
    assert_case(run, "host_memory_does_not_leak", "skipped", "allocates no host memory");
    assert_case(run, "pool_of_host_memory_keeps_blocks_apart", "skipped", "allocates no host memory");
    assert_case(run, "read_only_pages_are_never_written", "skipped", "registers no host memory");
    run = devbuf(0, "check", "cpu?capacity=1000TiB", "--json", "--quick", "--case=freed_memory");
    assert_case(run, "freed_memory_comes_back", "skipped", "time to allocate only");
}

static void cases_are_left_out_by_name(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "groups", "--json", "--case=leak", "--skip=devices_do", "--skip", "objects",
                                "--plugin", faulty_plugin("none"));
    assert_case(run, "devices_do_not_leak", "skipped", "left out by --skip");
    assert_case(run, "objects_do_not_leak", "skipped", "left out by --skip");
    assert_case(run, "queues_do_not_leak", "passed", "");
    assert_contains(devbuf(2, "check", "cpu", "--skip=laek")->err, "no case has \"laek\"");
    assert_contains(devbuf(2, "check", "cpu", "--skip=device_opens")->err, "no case has");
}

static void auto_is_checked_as_the_device_that_it_chooses(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "auto", "--json", "--case=round_trip", "--case=adopted_context");
    assert_contains(run->err, "auto chose");
    assert_case(run, "round_trip/callbacks", "passed", "");
}

static void unchecked_ranges_are_allowed(void **state)
{
    (void)state;
    static const char *const habits[] = {"trusts_its_ranges", "asserts_its_ranges"};
    for (size_t i = 0; i < COUNT(habits); i++) {
        const outcome *run =
            devbuf(0, "check", "faulty", "--json", "--case=bad_range", "--plugin", faulty_plugin(habits[i]));
        assert_case(run, "bad_range_is_not_swallowed", "skipped", "allowed");
    }
}

static void small_devices_pass(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "check", "faulty", "--json", "--quick", "--plugin", faulty_plugin("small_arena"));
    assert_case(run, "large_transfers_are_exact/queued", "passed", "");
    run = devbuf(0, "check", "cpu?capacity=16k&put_threshold=100", "--json");
    assert_case(run, "write_changes_only_its_range/thresholds_0", "passed", "");
    assert_case(run, "copy_moves_only_its_range/blocking", "skipped", "too small");
}

static void plugins_chatter_stays_out_of_the_report(void **state)
{
    (void)state;
    const outcome *run =
        devbuf(0, "check", "faulty", "--json", "--case=description", "--plugin", faulty_plugin("print_in_load"));
    assert_non_null(run->json);
    assert_contains(run->err, "chatter");
}

static void bad_spec_fails_and_lists_the_backends(void **state)
{
    (void)state;
    const outcome *run = devbuf(1, "check", "cdua\033");
    assert_contains(run->out, "FAILED   device_opens");
    assert_contains(run->err, "cpu");
    assert_terminal_safe(run->out);
    assert_terminal_safe(run->err);
    assert_case(devbuf(1, "check", "cpu", "--json", "--plugin", "/nonexistent.so"), "plugins_load", "failed",
                "/nonexistent.so");
}

static void injected_error_fails_its_case(void **state)
{
    (void)state;
    const outcome *run = devbuf(1, "check", "cpu?fail_copy=3", "--json", "--case=round_trip/blocking");
    assert_case(run, "round_trip/blocking", "failed", "cpu:0");
}

int main(void)
{
    struct CMUnitTest found[COUNT(faults)];
    for (size_t i = 0; i < COUNT(faults); i++)
        found[i] = (struct CMUnitTest){
            .name = faults[i].name, .test_func = fault_is_found, .initial_state = (void *)&faults[i]};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hang_is_a_failed_case_and_ends_the_run),
        cmocka_unit_test(run_goes_on_after_a_crash),
        cmocka_unit_test(sound_plugin_with_every_group_passes),
        cmocka_unit_test(sound_plugin_with_addresses_of_a_custom_kind_passes),
        cmocka_unit_test(alignment_is_skipped_where_no_address_can_be_seen),
        cmocka_unit_test(sound_plugin_that_follows_passes),
        cmocka_unit_test(what_a_plugin_cannot_show_is_skipped),
        cmocka_unit_test(cases_are_left_out_by_name),
        cmocka_unit_test(auto_is_checked_as_the_device_that_it_chooses),
        cmocka_unit_test(unchecked_ranges_are_allowed),
        cmocka_unit_test(small_devices_pass),
        cmocka_unit_test(plugins_chatter_stays_out_of_the_report),
        cmocka_unit_test(bad_spec_fails_and_lists_the_backends),
        cmocka_unit_test(injected_error_fails_its_case),
    };
    return cmocka_run_group_tests(found, NULL, NULL) + cmocka_run_group_tests(tests, NULL, NULL);
}
