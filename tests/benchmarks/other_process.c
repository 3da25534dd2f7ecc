#include "other_process.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int socket_to_other;

pid_t start_other(void (*body)(void))
{
    int sockets[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
    const pid_t pid = fork();
    require(pid >= 0);
    socket_to_other = sockets[pid == 0];
    close(sockets[pid != 0]);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        _exit(0);
    }
    return pid;
}

void stop_other(pid_t pid)
{
    close(socket_to_other);
    require(waitpid(pid, NULL, 0) == pid);
}

devbuf_shared receive_shared(void)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    must(devbuf_shared_receive(socket_to_other, DEVBUF_FOREVER, &shared));
    return shared;
}

void export_random_bytes(uint64_t size, uint64_t seed)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_buffer *source = NULL;
    devbuf_shared shared = {.struct_size = sizeof shared};
    must(devbuf_buffer_alloc(bench_open(bench_env(), "cpu"), size, &options, &source));
    void *bytes = devbuf_buffer_host_pointer(source);
    random_fill(bytes, size, seed);
    must(devbuf_buffer_export(source, DEVBUF_EXPORT_READ_ONLY, &shared));
    must(devbuf_shared_send(socket_to_other, &shared, DEVBUF_FOREVER));
    require(write(socket_to_other, &bytes, sizeof bytes) == sizeof bytes);
    require(read(socket_to_other, &(char){0}, 1) == 0);
}

devbuf_buffer *import_random_bytes(devbuf_device *device, uint8_t **address)
{
    const devbuf_shared shared = receive_shared();
    require(read(socket_to_other, address, sizeof *address) == sizeof *address);
    devbuf_buffer *buffer = NULL;
    must(devbuf_buffer_import(device, &shared, &buffer));
    close(shared.fd);
    return buffer;
}
