#include "window.h"

#include "support/math.h"
#include "support/units.h"

#define TARGET_DELAY_NS (20 * DVB_MILLISECOND)
#define MIN_PROBE_INTERVAL_NS DVB_SECOND

enum {
    MIN_REQUESTS = 2, /* one for the server to work on, and one on its way */
    INITIAL_REQUESTS = 64,
    INITIAL_BYTES = 32 << 20,
    /* The round trip is known only roughly, so at least this fraction of a reply's time counts as the server's. */
    MIN_SERVER_FRACTION = 8,
    ROUND_TRIPS_PER_PROBE = 32
};

static void set_round_trip(remote_window *self, uint64_t round_trip_ns, uint64_t now)
{
    self->round_trip_ns = round_trip_ns;
    self->next_probe_at = now + dvb_max(MIN_PROBE_INTERVAL_NS, ROUND_TRIPS_PER_PROBE * round_trip_ns);
}

void remote_window_init(remote_window *self, uint64_t round_trip_ns, uint64_t now)
{
    *self = (remote_window){0};
    set_round_trip(self, round_trip_ns, now);
    for (size_t kind = 0; kind < WIRE_REQUEST_KINDS; kind++)
        self->limit[kind] = (remote_work){.requests = INITIAL_REQUESTS, .bytes = INITIAL_BYTES};
}

bool remote_window_has_room(const remote_window *self, uint8_t kind)
{
    const remote_work *in_flight = &self->in_flight[kind], *limit = &self->limit[kind];
    return in_flight->requests < MIN_REQUESTS ||
           (in_flight->requests < limit->requests && in_flight->bytes <= limit->bytes);
}

remote_window_entry remote_window_send(remote_window *self, uint8_t kind, uint64_t bytes, uint64_t now)
{
    self->in_flight[kind].requests++;
    self->in_flight[kind].bytes += bytes;
    return (remote_window_entry){.sent_at = now, .bytes = bytes, .ahead = self->in_flight[kind]};
}

/* The server could have done `factor` times the `done` work in time. A reply that was in time never lowers the limit,
 * because it may have had little work ahead of it only since the program asked for little. */
static uint64_t adjust(uint64_t limit, uint64_t done, double factor)
{
    double estimate = (double)done * factor;
    uint64_t possible = estimate < (double)DVB_MAX_SIZE ? (uint64_t)estimate : DVB_MAX_SIZE;
    return factor >= 1 ? dvb_max(limit, possible) : dvb_min(limit, possible);
}

void remote_window_acknowledge(remote_window *self, uint8_t kind, const remote_window_entry *entry, uint64_t now)
{
    uint64_t elapsed = now - entry->sent_at;
    self->in_flight[kind].requests--;
    self->in_flight[kind].bytes -= entry->bytes;
    if (kind == WIRE_PROBE)
        set_round_trip(self, elapsed, now);
    self->round_trip_ns = dvb_min(self->round_trip_ns, elapsed);

    uint64_t server_ns = dvb_max(elapsed - self->round_trip_ns, elapsed / MIN_SERVER_FRACTION + 1);
    double factor = (double)(self->round_trip_ns + TARGET_DELAY_NS) / (double)server_ns;
    remote_work *limit = &self->limit[kind];
    limit->requests = adjust(limit->requests, entry->ahead.requests, factor);
    limit->bytes = adjust(limit->bytes, entry->ahead.bytes, factor);
}

bool remote_window_wants_probe(const remote_window *self, uint8_t kind, uint64_t now)
{
    return now >= self->next_probe_at && self->in_flight[kind].requests == MIN_REQUESTS &&
           !remote_window_has_room(self, kind);
}
