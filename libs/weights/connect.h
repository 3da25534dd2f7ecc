/* The worker's side of the holder's protocol. */
#ifndef WEIGHTS_CONNECT_H
#define WEIGHTS_CONNECT_H

#include <devbuf/weights.h>

/* devbuf_weights_connect, once it has a socket whose other end it trusts. */
devbuf_status dvb_receive_model(int socket, uint64_t deadline, devbuf_weights **out);

#endif
