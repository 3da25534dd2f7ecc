/* Flow control: decides how many requests may await their replies.
 *
 * The server answers a connection's requests in order, so whatever one queue has sent delays every later call of the
 * other queues and threads. The window therefore admits only as much work as the server does in a round trip and 20 ms.
 * The rest waits in the client, where channels alternate. As in TCP Vegas, the server's speed is estimated from how
 * much longer than a bare round trip the replies take. Each kind of request has its own speed, and so its own limit. */
#ifndef REMOTE_WINDOW_H
#define REMOTE_WINDOW_H

#include "wire.h"

/* An amount of work. A device takes time for each request and for each byte, so both are limited. */
typedef struct remote_work {
    uint64_t requests, bytes;
} remote_work;

typedef struct remote_window {
    uint64_t round_trip_ns; /* of a request that takes the server no time */
    uint64_t next_probe_at;
    remote_work in_flight[WIRE_REQUEST_KINDS], limit[WIRE_REQUEST_KINDS];
} remote_window;

/* What the window needs to know about a request when its reply comes. */
typedef struct remote_window_entry {
    uint64_t sent_at, bytes;
    remote_work ahead; /* the work of its kind that was in flight then, itself included */
} remote_window_entry;

void remote_window_init(remote_window *self, uint64_t round_trip_ns, uint64_t now);
bool remote_window_has_room(const remote_window *self, uint8_t kind);

/* Counts a request that moves or fills `bytes` bytes. The second function takes it out again, and adjusts the limit. */
remote_window_entry remote_window_send(remote_window *self, uint8_t kind, uint64_t bytes, uint64_t now);
void remote_window_acknowledge(remote_window *self, uint8_t kind, const remote_window_entry *entry, uint64_t now);

/* A link whose round trip has grown looks like a slow device, and would keep the window at its minimum for good. So
 * now and then a full window of that size asks for a WIRE_PROBE, alone in flight, which measures the round trip again.
 */
bool remote_window_wants_probe(const remote_window *self, uint8_t kind, uint64_t now);

#endif
