/* The server's end of one connection: it receives frames, and sends replies and heartbeats.
 * A function that returns false has ended the session, and left the reason in `end_reason`. */
#ifndef REMOTE_SERVER_SESSION_H
#define REMOTE_SERVER_SESSION_H

#include "remote/framer.h"
#include "service.h"

typedef struct server_session {
    server_service *service;
    server_account account;
    uint64_t heartbeat_ns;
    devbuf_buffer *bounce; /* host memory, for a device that the CPU cannot reach */
    remote_error end_reason;

    /* Guards the rest. The session's thread releases it only during a device call, so that the server's main thread can
     * send heartbeats then. */
    pthread_mutex_t lock;
    bool is_in_device_call;
    uint64_t sent_at;
    remote_framer framer;
} server_session;

/* The session borrows the stream. */
void server_session_init(server_session *self, server_service *service, remote_stream *stream);
void server_session_deinit(server_session *self);

/* Sends a heartbeat if the session's thread is in a device call. Any thread may call it, and it never blocks. */
void server_session_heartbeat(server_session *self);

/* The session's thread calls the functions below between these two. Attaching takes the session's lock. Detaching
 * releases it, and frees all that the client holds. */
void server_session_attach(server_session *self);
void server_session_detach(server_session *self);

/* Exchanges prefaces. */
bool server_session_agree_on_version(server_session *self);

bool server_session_next_request(server_session *self, remote_frame *out);

/* Receives a request's data, or drops it if `out` is NULL. */
bool server_session_receive(server_session *self, void *out, size_t size);

/* Replies are buffered until the session would sleep. The caller may reuse `data` once this returns. */
bool server_session_reply(server_session *self, const remote_frame *reply, const void *data);
bool server_session_refuse(server_session *self, const remote_error *why);

/* Refuses, and ends the session. */
bool server_session_reject(server_session *self, const remote_error *why);

/* Put these around each device call that may take long; they release and retake the session's lock. `bytes` is what the
 * call moves, or UINT64_MAX if its time does not depend on that. */
bool server_session_begin_device_call(server_session *self, uint64_t bytes);
void server_session_end_device_call(server_session *self);

#endif
