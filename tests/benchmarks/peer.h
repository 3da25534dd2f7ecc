/* A baseline that runs in another process: a Python package (see peers/), or release 0.1. The process is started once,
 * so its start is not timed. It reads one-letter commands from a socket on its standard input, and answers each with
 * its letter. */
#ifndef TESTS_BENCHMARKS_PEER_H
#define TESTS_BENCHMARKS_PEER_H

#include <stdbool.h>
#include <sys/types.h>

enum {
    PEER_IS_READY = '?',
    PEER_LOAD = 'l',
    PEER_LOAD_COLUMNS = 'c',
    PEER_VERIFY_AND_FREE = 'v',
    PEER_TRY_SETTING = 't',    /* load with a setting that is yet to be timed; refused when none is left */
    PEER_PREPARE_BLOCKS = 'p', /* see bench_nixl.c */
    /* These three are the functions of small_writes.h. */
    PEER_WRITE = 'w',
    PEER_WRITE_AND_WAIT = 'W',
    PEER_VERIFY_WRITES = 'V',
};

typedef struct bench_peer {
    pid_t process;
    int socket;
} bench_peer;

/* Starts the command. Once it is ready, this enters the model's folder and sends that path as a line. False, with the
 * process already ended, if it does not become ready. */
bool peer_start(bench_peer *peer, char **command);

/* Starts `worker`, which is release_worker, on the libraries of the build of 0.1 that $DEVBUF_BASELINE_BUILD names.
 * False, after saying why, if that is not set. */
bool peer_start_release(bench_peer *peer, char *worker);

/* False if the peer refuses the command, or has gone. peer_ask ends the benchmark then. */
bool peer_try(const bench_peer *peer, char command);
void peer_ask(const bench_peer *peer, char command);
void peer_stop(const bench_peer *peer);

#endif
