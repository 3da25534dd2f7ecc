/* Checks a client's requests and carries them out. */
#ifndef REMOTE_SERVER_REQUESTS_H
#define REMOTE_SERVER_REQUESTS_H

#include "session.h"

/* Takes the preface and OPEN. False if the session has ended instead. */
bool requests_greet(session *client);

/* Answers requests until the session ends. */
void requests_serve(session *client);

#endif
