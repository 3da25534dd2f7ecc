#include "helpers.h"

#include <glob.h>
#include <stdio.h>

const devbuf_send_options *in_mode(uint32_t mode)
{
    static const devbuf_send_options options[] = {
        {sizeof *options, .mode = DEVBUF_SEND_STANDARD},
        {sizeof *options, .mode = DEVBUF_SEND_SYNCHRONOUS},
        {sizeof *options, .mode = DEVBUF_SEND_BUFFERED},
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
    devbuf_message_status status = {sizeof status};
    devbuf_buffer *dst = make_buffer(device, size, BLANK);
    assert_ok(devbuf_comm_receive(comm, dst, 0, size, source, tag, &status));
    assert_int_equal(status.size, size);
    assert_buffer_has_seed(dst, seed);
    devbuf_buffer_release(dst);
    return status;
}

uint64_t buffered_bytes(devbuf_comm *comm)
{
    devbuf_comm_info info = {sizeof info};
    assert_ok(devbuf_comm_get_info(comm, &info));
    return info.buffered_bytes;
}

/* Gives an empty line if the thread has ended. */
static void read_line(const char *task, const char *name, char *line, int size)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", task, name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, size, file))
        *line = 0;
    if (file)
        fclose(file);
}

helper_threads observe_helpers(void)
{
    helper_threads seen = {0};
    glob_t tasks;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &tasks), 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char line[64];
        read_line(tasks.gl_pathv[i], "comm", line, sizeof line);
        if (strcmp(line, "devbuf-message\n") != 0)
            continue;
        read_line(tasks.gl_pathv[i], "schedstat", line, sizeof line);
        seen.count++;
        seen.run_ns += strtoull(line, NULL, 10);
    }
    globfree(&tasks);
    return seen;
}
