/* A holder of 1 GiB on cpu: the time to attach, and the memory that it and its workers take. Usage: bench_hold DEVBUF
 */
#include "bench_model.h"
#include "libs/weights/holder_process.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOCKET "socket"

enum { WORKERS = 8 };

static devbuf_device *device;
static devbuf_buffer *buffers[MODEL_TENSORS];

static void connect_and_attach(void *context)
{
    (void)context;
    devbuf_weights *weights = NULL;
    must(devbuf_weights_connect(SOCKET, DEVBUF_FOREVER, &weights));
    must(devbuf_weights_attach(weights, device, NULL, MODEL_TENSORS, buffers));
    devbuf_weights_release(weights);
}

/* A mapping is filled in as it is used, so this is the fairer figure for a worker's first step. */
static void attach_and_touch(void *context)
{
    connect_and_attach(context);
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        const volatile uint8_t *bytes = devbuf_buffer_host_pointer(buffers[i]);
        for (size_t at = 0; at < TENSOR_BYTES; at += 4096)
            (void)bytes[at];
    }
}

static void load(void *context)
{
    (void)context;
    load_model(MODEL_FILE, device, buffers, MODEL_TENSORS, 0);
}

static void verify(void *context)
{
    (void)context;
    verify_model(buffers, MODEL_TENSORS);
    release_model(buffers, MODEL_TENSORS);
}

static double kibibytes_in(pid_t pid, const char *file_name, const char *key)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/%s", pid, file_name);
    FILE *file = fopen(line, "r");
    require(file != NULL);
    double found = -1;
    while (found < 0 && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0 ? strtod(line + strlen(key), NULL) : -1;
    fclose(file);
    require(found >= 0);
    return found;
}

/* Its share of the pages that it maps, and its page tables. */
static double memory_of(pid_t pid)
{
    return 1024 * (kibibytes_in(pid, "smaps_rollup", "Pss:") + kibibytes_in(pid, "status", "VmPTE:"));
}

static void measure_memory(pid_t holder)
{
    pid_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i] = fork();
        require(workers[i] >= 0);
        if (workers[i] == 0) {
            device = bench_open(bench_env(), "cpu");
            attach_and_touch(NULL);
            raise(SIGSTOP);
            verify(NULL);
            _exit(0);
        }
        int status = 0;
        require(waitpid(workers[i], &status, WUNTRACED) == workers[i] && WIFSTOPPED(status));
    }
    double total = memory_of(holder);
    for (size_t i = 0; i < WORKERS; i++)
        total += memory_of(workers[i]);
    for (size_t i = 0; i < WORKERS; i++) {
        int status = -1;
        require(kill(workers[i], SIGCONT) == 0 && waitpid(workers[i], &status, 0) == workers[i] && status == 0);
    }
    const double ratio = total / ((double)MODEL_TENSORS * TENSOR_BYTES);
    printf("memory of a holder and %d workers / one copy: %.3f times (at most 1.05) %s\n", WORKERS, ratio,
           ratio <= 1.05 ? "reached" : "MISSED");
}

int main(int argc, char **argv)
{
    char *command = argc == 2 ? realpath(argv[1], NULL) : NULL;
    require(command != NULL);
    write_model(MODEL_FILE, MODEL_TENSORS, TENSOR_BYTES);
    holder_process holder = start_holder(command, MODEL_FILE, "cpu", SOCKET);
    measure_memory(holder.pid);

    device = bench_open(bench_env(), "cpu");
    bench_case attach = {.name = "connect and attach 1 GiB / a warm load",
                         .ours = connect_and_attach,
                         .baseline = load,
                         .after = verify,
                         .goal = TIMES_AS_FAST,
                         .target = 30,
                         .rounds = 9};
    bench_compare(&attach);
    attach.name = "the same, and touch each page / a warm load";
    attach.ours = attach_and_touch;
    bench_compare(&attach);
    free(command);
    return stop_holder(&holder, SIGTERM);
}
