/* Real `devbuf serve` processes on loopback, for tests and benchmarks. A failure to set one up ends the program. */
#ifndef TESTS_REMOTE_SERVED_H
#define TESTS_REMOTE_SERVED_H

#include "remote/address.h"
#include "support/clock.h"

#include <sys/types.h>

typedef enum transport { OVER_TLS, OVER_UNIX } transport;

typedef struct text {
    char chars[512];
} text;

/* Where a client connects: a server, or something that stands in for one. */
typedef struct endpoint {
    transport over;
    text where; /* HOST:PORT, or the socket's path */
} endpoint;

typedef struct served {
    pid_t pid;
    endpoint at;
} served;

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define insist(condition) ((condition) ? (void)0 : give_up(#condition))
_Noreturn void give_up(const char *what);

text text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A path in a private folder, which is removed at exit. The second form is a new one each time. */
text scratch_path(const char *name);
text scratch_new_path(void);

/* The key of every server here. */
const char *shared_key_file(void);

/* Runs `devbuf` to its end, and gives its exit status and the start of what it printed. The rest goes to the log. */
int run_devbuf(const char *const *arguments, text *output);

/* Adds --key-file for TLS, and --listen unless `arguments` start with it. The server dies with this thread. */
served served_start(transport over, const char *const *arguments);

/* Sends the signal, and gives the status from waitpid. */
int served_end(served *server, int signal);

/* Returns once it has stopped. */
void served_freeze(const served *server);

/* `options` is "" or starts with '&'. */
text spec_of(endpoint at, const char *device, const char *options);

remote_address address_of_endpoint(endpoint at);

/* Blocking sockets. */
int connect_to_endpoint(endpoint at);
int listen_as_endpoint(transport over, endpoint *out);

/* The first word of a line in the status file of a process's or thread's folder in /proc; "" if there is none. */
text status_line(const char *folder, const char *name);

/* A line of /proc/PID/status, such as "VmHWM", in its own unit. */
uint64_t process_figure(pid_t pid, const char *name);
size_t count_descriptors(pid_t pid);

#endif
