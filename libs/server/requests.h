/* Checks a client's requests and carries them out. */
#ifndef REMOTE_SERVER_REQUESTS_H
#define REMOTE_SERVER_REQUESTS_H

#include "session.h"

/* Answers the preface and the OPEN request. False if that ends the session. */
bool server_requests_handshake(server_session *client);

/* Answers requests until the session ends. */
void server_requests_serve(server_session *client);

#endif
