/* Runs the real `devbuf hold`, for tests and benchmarks. Any failure ends the program, and the holder with it. */
#ifndef TESTS_WEIGHTS_HOLDER_PROCESS_H
#define TESTS_WEIGHTS_HOLDER_PROCESS_H

#include <stdio.h>
#include <sys/types.h>

typedef struct holder_process {
    pid_t pid;
    FILE *output; /* its standard output and standard error */
    char line[1024];
} holder_process;

/* Starts it with --json, and waits for its first line. A NULL spec leaves --device out. */
holder_process start_holder(const char *command, const char *model, const char *spec, const char *socket);

/* Waits for its next line. Gives "" once it has ended. */
const char *next_line(holder_process *holder);

/* Sends the signal, unless that is 0, and gives the status from waitpid. */
int stop_holder(holder_process *holder, int signal_number);

#endif
