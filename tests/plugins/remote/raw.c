#include "raw.h"

#include "remote/socket.h"

#include <sys/wait.h>
#include <unistd.h>

static raw_end open_end(int fd, transport over, tls_role role)
{
    raw_end end = {.fd = fd};
    remote_error error;
    socket_tune(fd, over == OVER_UNIX);
    if (over == OVER_TLS) {
        insist(tls_context_create(shared_key_file(), role, &end.context, &error) == DEVBUF_OK);
        end.ssl = tls_context_new_ssl(end.context);
        insist(end.ssl && SSL_set_fd(end.ssl, fd));
        SSL_set_read_ahead(end.ssl, 1);
        insist(SSL_do_handshake(end.ssl) == 1);
    }
    return end;
}

static void send_all(const raw_end *self, const void *bytes, size_t size)
{
    insist((self->ssl ? SSL_write(self->ssl, bytes, (int)size) : send(self->fd, bytes, size, 0)) == (ssize_t)size);
}

static bool receive_all(const raw_end *self, void *bytes, size_t size)
{
    ssize_t got = 1;
    for (char *next = bytes; size > 0 && got > 0; next += got, size -= (size_t)got)
        got = self->ssl ? SSL_read(self->ssl, next, (int)size) : recv(self->fd, next, size, 0);
    return got > 0;
}

static void serve(raw_end self, size_t capacity)
{
    unsigned char *memory = malloc(capacity);
    for (int64_t request; memory && receive_all(&self, &request, sizeof request);) {
        if (request < 0)
            send_all(&self, memory, (size_t)-request);
        else if (receive_all(&self, memory, (size_t)request))
            send_all(&self, "", 1);
    }
    _exit(0);
}

raw_end raw_start(transport over, size_t capacity)
{
    endpoint at;
    int door = listen_as_endpoint(over, &at);
    shared_key_file();
    pid_t peer = fork();
    insist(peer >= 0);
    if (peer == 0)
        serve(open_end(accept(door, NULL, NULL), over, TLS_SERVER), capacity);
    close(door);
    raw_end self = open_end(connect_to_endpoint(at), over, TLS_CLIENT);
    self.peer = peer;
    return self;
}

void raw_stop(raw_end *self)
{
    SSL_free(self->ssl);
    tls_context_destroy(self->context);
    close(self->fd);
    waitpid(self->peer, NULL, 0);
}

void raw_write(raw_end *self, const void *bytes, size_t size)
{
    char stored;
    send_all(self, &(int64_t){(int64_t)size}, sizeof(int64_t));
    send_all(self, bytes, size);
    insist(receive_all(self, &stored, 1));
}

void raw_read(raw_end *self, void *bytes, size_t size)
{
    send_all(self, &(int64_t){-(int64_t)size}, sizeof(int64_t));
    insist(receive_all(self, bytes, size));
}
