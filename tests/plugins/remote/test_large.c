/* One transfer of more than a system call can move, and the memory that it takes on the way. */
#include "fixture.h"

#include <sys/mman.h>
#include <unistd.h>

#define SIZE (2 * GIB + 3 * MIB + 5)
#define MAX_EXTRA_KIB (64 * KIB)

/* Every word is its own place, so a piece that lands anywhere else shows. */
static uint64_t word_at(uint64_t index)
{
    return index * 0x9e3779b97f4a7c15 + 1;
}

static void over_2_gib_stream_through_in_bounded_memory(void **state)
{
    const char *device = transport_of(state) == OVER_TLS ? "cpu?capacity=3GiB" : "cpu?capacity=3GiB&strict=on";
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", device), "");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, SIZE);
    uint64_t *words = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), wrong = 0;
    assert_true(words != MAP_FAILED);
    madvise(words, SIZE, MADV_HUGEPAGE);
    for (uint64_t i = 0; i <= SIZE / 8; i++)
        words[i] = word_at(i);
    uint64_t client_kib = process_figure(getpid(), "VmRSS"), server_kib = process_figure(remote.server.pid, "VmRSS");

    assert_ok(devbuf_buffer_write(buffer, 0, words, SIZE));
    memset(words, 0, SIZE);
    assert_ok(devbuf_buffer_read(words, buffer, 0, SIZE));
    for (uint64_t i = 0; i <= SIZE / 8; i++)
        wrong += words[i] != word_at(i);
    assert_int_equal(wrong, 0);
    assert_in_range(process_figure(getpid(), "VmHWM"), SIZE / KIB / 2, client_kib + MAX_EXTRA_KIB);
    assert_in_range(process_figure(remote.server.pid, "VmHWM"), SIZE / KIB / 2, server_kib + MAX_EXTRA_KIB);
    munmap(words, SIZE);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {OVER_BOTH(over_2_gib_stream_through_in_bounded_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
