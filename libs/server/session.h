/* The server's end of one connection: frames in, replies out, and beats while the device keeps it away.
 * A call that returns false has ended the session, and left the reason in its `ending`. */
#ifndef REMOTE_SERVER_SESSION_H
#define REMOTE_SERVER_SESSION_H

#include "remote/channel.h"
#include "service.h"

typedef struct session {
    service *service;
    account account;
    uint64_t beat_ns;
    devbuf_buffer *bounce; /* host memory, for a device that the CPU cannot reach */
    remote_error ending;

    /* The session's thread holds this except while it is at the device, when another may send a beat. */
    pthread_mutex_t lock;
    bool is_at_device;
    uint64_t sent_at;
    channel line;
} session;

/* The session borrows the stream. */
void session_init(session *self, service *offered, stream *over);
void session_destroy(session *self);

/* For any thread; never blocks. Tells the client that the server lives, if the session's own thread cannot. */
void session_beat(session *self);

/* The rest is for the session's thread, between these two. The second frees all that the client holds. */
void session_begin(session *self);
void session_end(session *self);

/* Exchanges prefaces. */
bool session_agree_on_version(session *self);

bool session_next_request(session *self, wire_frame *out);

/* Receives a request's data, or drops it if `out` is NULL. */
bool session_receive(session *self, void *out, size_t size);

/* Replies gather until the session would sleep. `data` is free again on return. */
bool session_reply(session *self, const wire_frame *reply, const void *data);
bool session_refuse(session *self, const remote_error *why);

/* Refuses, and ends the session. */
bool session_dismiss(session *self, const remote_error *why);

/* Around any call that may take long. `bytes` is its size, or UINT64_MAX if that says nothing of its time. */
bool session_go_to_device(session *self, uint64_t bytes);
void session_return_from_device(session *self);

#endif
