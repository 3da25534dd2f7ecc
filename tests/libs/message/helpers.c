#include "helpers.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>

const devbuf_send_options *in_mode(uint32_t mode)
{
    static const devbuf_send_options options[] = {
        {.struct_size = sizeof *options, .mode = DEVBUF_SEND_STANDARD},
        {.struct_size = sizeof *options, .mode = DEVBUF_SEND_SYNCHRONOUS},
        {.struct_size = sizeof *options, .mode = DEVBUF_SEND_BUFFERED},
    };
    return &options[mode];
}

devbuf_message *start_send(devbuf_comm *comm, devbuf_device *device, int32_t rank, int32_t tag, uint64_t size,
                           uint64_t seed, const devbuf_send_options *options)
{
    devbuf_message *message = NULL;
    devbuf_buffer *src = make_buffer(device, size, seed);
    assert_ok(devbuf_comm_start_send(comm, rank, tag, src, 0, size, options, &message));
    devbuf_buffer_release(src);
    return message;
}

devbuf_message *start_receive(devbuf_comm *comm, devbuf_buffer *dst, int32_t source, int32_t tag)
{
    devbuf_message *message = NULL;
    assert_ok(devbuf_comm_start_receive(comm, dst, 0, dst ? devbuf_buffer_size(dst) : 0, source, tag, &message));
    return message;
}

devbuf_message *start_barrier(devbuf_comm *comm)
{
    devbuf_message *message = NULL;
    assert_ok(devbuf_comm_start_barrier(comm, &message));
    return message;
}

devbuf_status finish(devbuf_message *message)
{
    devbuf_status status = devbuf_message_wait(message, PATIENCE_NS, NULL);
    devbuf_message_release(message);
    return status;
}

bool is_done(devbuf_message *message)
{
    bool done = false;
    assert_ok(devbuf_request_test(devbuf_message_request(message), &done));
    return done;
}

devbuf_message_status expect_message(devbuf_comm *comm, devbuf_device *device, int32_t source, int32_t tag,
                                     uint64_t size, uint64_t seed)
{
    devbuf_message_status status = {.struct_size = sizeof status};
    devbuf_buffer *dst = make_buffer(device, size, BLANK);
    assert_ok(devbuf_comm_receive(comm, dst, 0, size, source, tag, &status));
    assert_int_equal(status.size, size);
    assert_buffer_has_seed(dst, seed);
    devbuf_buffer_release(dst);
    return status;
}

uint64_t buffered_bytes(devbuf_comm *comm)
{
    devbuf_comm_info info = {.struct_size = sizeof info};
    assert_ok(devbuf_comm_get_info(comm, &info));
    return info.buffered_bytes;
}

static bool has_signal(unsigned long long mask, int signal_number)
{
    return mask >> (signal_number - 1) & 1;
}

helper_threads observe_helpers(void)
{
    helper_threads seen = {0};
    glob_t tasks;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &tasks), 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char line[64];
        const char *task = tasks.gl_pathv[i];
        if (!read_proc_line(task, "comm", "devbuf-message\n", line, sizeof line))
            continue;
        seen.count++;
        if (read_proc_line(task, "schedstat", "", line, sizeof line))
            seen.run_ns += strtoull(line, NULL, 10);
        if (read_proc_line(task, "status", "SigBlk:", line, sizeof line)) {
            unsigned long long blocked = strtoull(line, NULL, 16);
            seen.blocking_faults += has_signal(blocked, SIGSEGV) || has_signal(blocked, SIGBUS);
            seen.accepting_sigint += !has_signal(blocked, SIGINT);
        }
    }
    globfree(&tasks);
    return seen;
}
