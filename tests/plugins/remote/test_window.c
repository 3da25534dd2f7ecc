/* The flow-control window, against a simulated link and device, in simulated time. */
#include "remote/window.h"
#include "support/clock.h"
#include "support/support.h"

enum { MAX_IN_FLIGHT = 16384 };

typedef struct simulation {
    uint64_t round_trip_ns, ns_per_request, ns_per_kib;
    uint64_t now, device_free_at;
    uint64_t worst_backlog_ns; /* the longest that a new request has waited at the server */
    remote_window window;
    size_t sent, answered;
    struct {
        uint8_t kind;
        uint64_t reply_at;
        remote_window_entry entry;
    } ring[MAX_IN_FLIGHT];
} simulation;

static simulation *start(uint64_t round_trip_ns, uint64_t ns_per_request, uint64_t ns_per_kib)
{
    static simulation self;
    self = (simulation){.round_trip_ns = round_trip_ns, .ns_per_request = ns_per_request, .ns_per_kib = ns_per_kib};
    remote_window_init(&self.window, round_trip_ns, 0);
    return &self;
}

static void send_request(simulation *self, uint8_t kind, uint64_t bytes)
{
    uint64_t arrives_at = self->now + self->round_trip_ns / 2, starts_at = dvb_max(arrives_at, self->device_free_at);
    self->worst_backlog_ns = dvb_max(self->worst_backlog_ns, starts_at - arrives_at);
    self->device_free_at = starts_at + (kind == WIRE_PROBE ? 0 : self->ns_per_request + bytes * self->ns_per_kib / KIB);
    size_t slot = self->sent++ % MAX_IN_FLIGHT;
    self->ring[slot].kind = kind;
    self->ring[slot].reply_at = self->device_free_at + self->round_trip_ns / 2;
    self->ring[slot].entry = remote_window_send(&self->window, kind, bytes, self->now);
}

/* Takes replies until no more than `left` requests are in flight. */
static void take_replies(simulation *self, size_t left)
{
    while (self->sent - self->answered > left) {
        size_t slot = self->answered++ % MAX_IN_FLIGHT;
        self->now = self->ring[slot].reply_at;
        remote_window_acknowledge(&self->window, self->ring[slot].kind, &self->ring[slot].entry, self->now);
    }
}

/* Sends as the pipeline does, and gives the time until the last reply. */
static uint64_t run(simulation *self, uint64_t count, uint64_t bytes)
{
    uint64_t started_at = self->now;
    while (count > 0) {
        if (remote_window_wants_probe(&self->window, WIRE_FILL, self->now)) {
            take_replies(self, 0);
            send_request(self, WIRE_PROBE, 0);
            take_replies(self, 0);
        } else if (self->sent - self->answered < MAX_IN_FLIGHT && remote_window_has_room(&self->window, WIRE_FILL)) {
            send_request(self, WIRE_FILL, bytes);
            count--;
        } else {
            take_replies(self, self->sent - self->answered - 1);
        }
    }
    take_replies(self, 0);
    return self->now - started_at;
}

static void a_slow_device_stays_busy_with_a_short_backlog(void **state)
{
    (void)state;
    const uint64_t round_trips[] = {20 * DVB_MICROSECOND, DVB_MILLISECOND, 50 * DVB_MILLISECOND};
    for (size_t i = 0; i < sizeof round_trips / sizeof *round_trips; i++) {
        simulation *self = start(round_trips[i], DVB_MILLISECOND, 0);
        assert_in_range(run(self, 20000, 8), 20 * DVB_SECOND, 21 * DVB_SECOND);
        assert_in_range(self->worst_backlog_ns, 1, 70 * DVB_MILLISECOND + 4 * round_trips[i]);
    }
}

static void what_was_learnt_from_one_size_does_not_let_another_flood_the_server(void **state)
{
    (void)state;
    simulation *self = start(20 * DVB_MICROSECOND, DVB_MICROSECOND, 100);
    run(self, 100000, 8);
    run(self, 2000, 16 * MIB);
    run(self, 100000, 8);
    assert_in_range(self->worst_backlog_ns, 1, 70 * DVB_MILLISECOND);
}

static void a_long_link_is_filled_within_a_few_round_trips(void **state)
{
    (void)state;
    const uint64_t round_trip = 100 * DVB_MILLISECOND;
    simulation *self = start(round_trip, 100, 0);
    assert_in_range(run(self, 10000, 64), round_trip, 9 * round_trip / 2);
    run(self, 1, 64);
    assert_in_range(run(self, 10000, 64), round_trip, 3 * round_trip / 2);
}

static void the_window_recovers_after_the_round_trip_has_grown(void **state)
{
    (void)state;
    simulation *self = start(DVB_MILLISECOND, 100, 0);
    run(self, 10000, 64);
    self->round_trip_ns = 200 * DVB_MILLISECOND;
    assert_in_range(run(self, 100000, 64), DVB_SECOND, 6 * DVB_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_device_stays_busy_with_a_short_backlog),
        cmocka_unit_test(what_was_learnt_from_one_size_does_not_let_another_flood_the_server),
        cmocka_unit_test(a_long_link_is_filled_within_a_few_round_trips),
        cmocka_unit_test(the_window_recovers_after_the_round_trip_has_grown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
