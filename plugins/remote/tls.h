/* TLS, as a stream over another stream. */
#ifndef REMOTE_TLS_H
#define REMOTE_TLS_H

#include "stream.h"
#include "tls_context.h"

/* Takes over `below`, which may be NULL. If memory runs out, destroys it and gives NULL. */
remote_stream *remote_tls_stream(remote_stream *below, const remote_tls_context *context);

/* False, with the reason in the stream's error: DENIED for another key, FORMAT for a peer that speaks no TLS 1.3,
 * UNAVAILABLE for one that leaves or is late. */
bool remote_tls_handshake(remote_stream *tls, uint64_t deadline);

#endif
