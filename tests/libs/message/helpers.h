/* Helpers that send and receive whole buffers, and check every result. */
#ifndef TESTS_MESSAGE_HELPERS_H
#define TESTS_MESSAGE_HELPERS_H

#include "support/support.h"

#include <devbuf/message.h>

#define SMALL UINT64_C(100)
#define LARGE (5 * MIB + 3) /* more pieces than MPI has in flight at once */

/* The seed of a buffer that has received nothing. */
enum { BLANK = 0xb1a };

const devbuf_send_options *in_mode(uint32_t mode);

/* Sends random_fill's bytes from a buffer that only the message holds. */
devbuf_message *start_send(devbuf_comm *comm, devbuf_device *device, int32_t rank, int32_t tag, uint64_t size,
                           uint64_t seed, const devbuf_send_options *options);
devbuf_message *start_receive(devbuf_comm *comm, devbuf_buffer *dst, int32_t source, int32_t tag);
devbuf_message *start_barrier(devbuf_comm *comm);

/* Waits for the message, releases it and returns its result. */
devbuf_status finish(devbuf_message *message);
bool is_done(devbuf_message *message);

/* Receives a message, and checks that it is `size` of random_fill's bytes for this seed. */
devbuf_message_status expect_message(devbuf_comm *comm, devbuf_device *device, int32_t source, int32_t tag,
                                     uint64_t size, uint64_t seed);

uint64_t buffered_bytes(devbuf_comm *comm);

/* The library's own threads in this process, and how long they have run in all. */
typedef struct helper_threads {
    size_t count;
    unsigned long long run_ns;
    size_t blocking_faults;  /* how many of them block SIGSEGV or SIGBUS */
    size_t accepting_sigint; /* how many of them could be given the program's SIGINT */
} helper_threads;

helper_threads observe_helpers(void);

/* Makes seeded random sends from `senders` to the first of them, mixed with receives, probes and cancels, and compares
 * every match with a reference model. */
void check_matching_against_model(devbuf_comm **senders, int count, devbuf_device *device, uint64_t seed);

#endif
