/* A model into new cpu buffers, against the safetensors package's numpy.load_file. That runs in a Python process
 * which is started once, by the command in this program's arguments, and is given one-letter commands. */
#include "bench_model.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct sides {
    devbuf_device *device;
    devbuf_buffer *buffers[MODEL_TENSORS];
    int python;
} sides;

static bool ask_python(const sides *run, char command)
{
    char reply = 0;
    return send(run->python, &command, 1, MSG_NOSIGNAL) == 1 && read(run->python, &reply, 1) == 1 && reply == command;
}

static void load_with_devbuf(void *context)
{
    sides *run = context;
    load_model(MODEL_FILE, run->device, run->buffers, MODEL_TENSORS);
}

static void load_with_python(void *context)
{
    require(ask_python(context, 'l'));
}

static void verify_and_free(void *context)
{
    sides *run = context;
    if (run->buffers[0])
        verify_model(run->buffers, MODEL_TENSORS);
    else
        require(ask_python(run, 'v'));
    release_model(run->buffers, MODEL_TENSORS);
}

static pid_t start_python(char **command, int *channel)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    pid_t child = 0;
    require(posix_spawn(&child, command[0], &actions, NULL, command, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    *channel = ends[0];
    return child;
}

int main(int argc, char **argv)
{
    require(argc > 1);
    devbuf_env *env = bench_env();
    sides run = {.device = bench_open(env, "cpu")};
    pid_t python = start_python(argv + 1, &run.python);
    bool ready = ask_python(&run, '?');
    if (ready) {
        write_model(MODEL_FILE, MODEL_TENSORS, TENSOR_BYTES);
        char *path = realpath(MODEL_FILE, NULL);
        require(path && dprintf(run.python, "%s\n", path) > 0);
        free(path);
        bench_compare(&(bench_case){.name = "load 1 GiB onto cpu, against numpy.load_file",
                                    .ours = load_with_devbuf,
                                    .baseline = load_with_python,
                                    .before = NULL,
                                    .after = verify_and_free,
                                    .context = &run,
                                    .goal = TIMES_AS_FAST,
                                    .target = 1.5,
                                    .rounds = 9});
    } else {
        puts("skipped: Python lacks safetensors or NumPy; tools/test.sh --interop installs them");
    }
    close(run.python);
    waitpid(python, NULL, 0);
    devbuf_device_release(run.device);
    devbuf_env_release(env);
    return ready ? 0 : BENCH_SKIPPED;
}
