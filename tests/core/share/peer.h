/* A second process for a test. It is the test's own program, started again with the name of a role, so it inherits
 * nothing but one end of a socket. A failed assertion there ends it with a status that fails the test. */
#ifndef TESTS_CORE_SHARE_PEER_H
#define TESTS_CORE_SHARE_PEER_H

#include "support/support.h"

#include <sys/resource.h>
#include <sys/types.h>

typedef struct peer {
    pid_t pid;
    int socket;
} peer;

typedef struct role {
    const char *name;
    void (*play)(int socket);
} role;

/* Call first in main. In a peer, it plays the role and exits. `roles` is ended by {0}. */
void play_role_if_peer(int argc, char **argv, const role *roles);

peer start_peer(const char *role_name);

/* The same in new user, PID, mount, IPC and network namespaces, with nothing in /dev/shm. Skips the test, and says why,
 * where they cannot be made. */
peer start_isolated_peer(const char *role_name);

/* The first expects the peer to exit with 0, and the second sends it SIGKILL. Both wait, and close the socket. */
void finish_peer(peer other);
void kill_peer(peer other);

/* Exporting a condition needs robust futexes, which some emulators and sandboxes lack. The first says so if they are
 * missing, and the second then skips the test. */
bool has_robust_futexes(void);
void skip_without_robust_futexes(void);

/* One byte, to order the two processes' steps. */
void tell(int socket);
void await_word(int socket);

/* Exports and sends, or receives and imports, and closes the descriptor. */
void send_buffer(int socket, devbuf_buffer *buffer, uint32_t flags);
void send_condition(int socket, devbuf_condition *condition);
devbuf_buffer *receive_buffer(int socket, devbuf_device *device);
devbuf_condition *receive_condition(int socket, devbuf_env *env);

devbuf_shared export_buffer(devbuf_buffer *buffer, uint32_t flags);
devbuf_shared export_condition(devbuf_condition *condition);

/* Device memory if the device can export it, and otherwise host memory. It has random_fill's bytes. */
devbuf_buffer *make_shareable(devbuf_device *device, uint64_t size, uint64_t seed);

/* The process's descriptors and mappings of devbuf's shared memory. */
size_t count_shared_memory(pid_t pid);

/* Between these two, this process can make no descriptor. */
struct rlimit forbid_descriptors(void);
void allow_descriptors(struct rlimit before);

#endif
