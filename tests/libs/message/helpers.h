/* Whole buffers as messages, with every result checked. */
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

/* Waits, and releases. */
devbuf_status finish(devbuf_message *message);
bool is_done(devbuf_message *message);

/* The next match must be `size` bytes of this seed. */
devbuf_message_status expect_message(devbuf_comm *comm, devbuf_device *device, int32_t source, int32_t tag,
                                     uint64_t size, uint64_t seed);

uint64_t buffered_bytes(devbuf_comm *comm);

/* The library's own threads in this process, and how long they have run in all. */
typedef struct helper_threads {
    size_t count;
    unsigned long long run_ns;
} helper_threads;

helper_threads observe_helpers(void);

/* Seeded sends from `senders` to the first of them, with receives, probes and cancels, against a plain model. */
void check_matching_against_model(devbuf_comm **senders, int count, devbuf_device *device, uint64_t seed);

#endif
