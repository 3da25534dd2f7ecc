/* A remote `cpu` device on loopback, beside the bare transport. The argument is "tls" or "unix". */
#include "measure.h"
#include "plugins/remote/bare.h"
#include "raw.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGE = 64 << 20, SMALL = 64, ROUND_TRIPS = 2000, SMALL_WRITES = 10000, CROWD = 100 };

typedef struct bench {
    const char *label;
    raw_end raw;
    devbuf_queue *queue;
    devbuf_buffer *buffer, *crowded_buffer;
    unsigned char *bytes, *got;
    uint64_t size; /* that the case moves */
    bool was_raw;
} bench;

static void write_ours(void *context)
{
    bench *self = context;
    must(devbuf_buffer_write(self->buffer, 0, self->bytes, self->size));
    self->was_raw = false;
}

static void write_raw(void *context)
{
    bench *self = context;
    raw_write(&self->raw, self->bytes, self->size);
    self->was_raw = true;
}

static void read_ours(void *context)
{
    bench *self = context;
    must(devbuf_buffer_read(self->got, self->buffer, 0, self->size));
}

static void read_raw(void *context)
{
    bench *self = context;
    raw_read(&self->raw, self->got, self->size);
}

static void ping_ours(void *context)
{
    for (int i = 0; i < ROUND_TRIPS; i++)
        read_ours(context);
}

static void ping_raw(void *context)
{
    for (int i = 0; i < ROUND_TRIPS; i++)
        read_raw(context);
}

static void ping_crowded(void *context)
{
    bench *self = context;
    for (int i = 0; i < ROUND_TRIPS; i++)
        must(devbuf_buffer_read(self->got, self->crowded_buffer, 0, self->size));
}

static void write_small_queued(void *context)
{
    bench *self = context;
    for (uint64_t at = 0; at < self->size; at += SMALL)
        must(devbuf_queue_write(self->queue, self->buffer, at, self->bytes + at, SMALL, NULL));
    must(devbuf_queue_finish(self->queue, DEVBUF_FOREVER));
    self->was_raw = false;
}

static void write_small_blocking(void *context)
{
    bench *self = context;
    for (uint64_t at = 0; at < self->size; at += SMALL)
        must(devbuf_buffer_write(self->buffer, at, self->bytes + at, SMALL));
    self->was_raw = false;
}

static void change_source(void *context)
{
    bench *self = context;
    for (uint64_t at = 0; at < self->size; at += SMALL)
        self->bytes[at]++;
}

static void clear_destination(void *context)
{
    bench *self = context;
    memset(self->got, 0, self->size);
}

static void verify_read(void *context)
{
    bench *self = context;
    require(memcmp(self->got, self->bytes, self->size) == 0);
}

static void verify_written(void *context)
{
    bench *self = context;
    (self->was_raw ? read_raw : read_ours)(self);
    verify_read(self);
}

static void compare(bench *self, uint64_t size, bench_case test)
{
    text name = text_of("remote, %s: %s", self->label, test.name);
    self->size = size;
    write_ours(self);
    write_raw(self);
    test.name = name.chars;
    test.context = self;
    bench_compare(&test);
}

/* A quarter each: never speaks; opens a device and idles; stops in the middle of a write; never reads its replies. */
static void compare_with_crowd(bench *self, devbuf_env *env, transport over)
{
    served server = served_start(over, ARGUMENTS("--device", "cpu", "--handshake-timeout", "1000s"));
    devbuf_device *device = bench_open(env, spec_of(server.at, "cpu", "").chars);
    must(devbuf_buffer_alloc(device, SMALL, NULL, &self->crowded_buffer));
    must(devbuf_buffer_write(self->crowded_buffer, 0, self->bytes, SMALL));
    int silent[CROWD / 4];
    bare *stalled[3 * CROWD / 4];
    for (size_t i = 0; i < CROWD / 4; i++)
        silent[i] = connect_to_endpoint(server.at);
    for (size_t i = 0; i < 3 * CROWD / 4; i++) {
        stalled[i] = bare_open(server.at, "cpu");
        uint64_t handle = bare_allocate(stalled[i], MIB);
        if (i % 3 == 1)
            bare_send(stalled[i], FRAME(WIRE_WRITE, MIB, handle, 0), NULL);
        for (int reads = 0; i % 3 == 2 && reads < 16; reads++)
            bare_send(stalled[i], FRAME(WIRE_READ, 0, handle, 0, MIB), NULL);
    }

    compare(self, SMALL,
            (bench_case){.name = "round trip, 100 stalled clients / none",
                         .ours = ping_crowded,
                         .baseline = ping_ours,
                         .before = clear_destination,
                         .after = verify_read,
                         .operations = ROUND_TRIPS,
                         .goal = TIMES_AS_LONG,
                         .target = 2});
    devbuf_buffer_release(self->crowded_buffer);
    devbuf_device_release(device);
    require(served_end(&server, SIGTERM) == 0);
    for (size_t i = 0; i < CROWD / 4; i++)
        close(silent[i]);
    for (size_t i = 0; i < 3 * CROWD / 4; i++)
        bare_drop(stalled[i]);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return raw_serve(argv[2], LARGE);
    transport over = argc > 1 && strcmp(argv[1], "unix") == 0 ? OVER_UNIX : OVER_TLS;
    bench self = {.label = over == OVER_UNIX ? "Unix" : "TLS", .raw = raw_start(over)};
    served server = served_start(over, ARGUMENTS("--device", "cpu"));
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, spec_of(server.at, "cpu", "").chars);
    must(devbuf_queue_create(device, NULL, &self.queue));
    must(devbuf_buffer_alloc(device, LARGE, NULL, &self.buffer));
    self.bytes = bench_bytes(LARGE, 1);
    self.got = bench_bytes(LARGE, 2);

    compare(&self, LARGE,
            (bench_case){.name = "64 MiB write / raw stream",
                         .ours = write_ours,
                         .baseline = write_raw,
                         .before = change_source,
                         .after = verify_written,
                         .operations = 1,
                         .goal = TIMES_AS_FAST,
                         .target = 0.9,
                         .rounds = 21});
    compare(&self, LARGE,
            (bench_case){.name = "64 MiB read / raw stream",
                         .ours = read_ours,
                         .baseline = read_raw,
                         .before = clear_destination,
                         .after = verify_read,
                         .operations = 1,
                         .goal = TIMES_AS_FAST,
                         .target = 0.9,
                         .rounds = 21});
    compare(&self, SMALL,
            (bench_case){.name = "64-byte read / raw ping-pong",
                         .ours = ping_ours,
                         .baseline = ping_raw,
                         .before = clear_destination,
                         .after = verify_read,
                         .operations = ROUND_TRIPS,
                         .goal = TIMES_AS_LONG,
                         .target = 1.2,
                         .rounds = 31});
    compare(&self, SMALL * SMALL_WRITES,
            (bench_case){.name = "10,000 64-byte writes, queued / blocking",
                         .ours = write_small_queued,
                         .baseline = write_small_blocking,
                         .before = change_source,
                         .after = verify_written,
                         .operations = SMALL_WRITES,
                         .goal = TIMES_AS_FAST,
                         .target = 20});
    compare_with_crowd(&self, env, over);

    free(self.bytes);
    free(self.got);
    devbuf_buffer_release(self.buffer);
    devbuf_queue_release(self.queue);
    devbuf_device_release(device);
    devbuf_env_release(env);
    raw_stop(&self.raw);
    return served_end(&server, SIGTERM) != 0;
}
