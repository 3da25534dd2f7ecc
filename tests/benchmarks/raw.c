#include "raw.h"

#include "remote/socket.h"

#include <sys/wait.h>
#include <unistd.h>

static raw_end open_end(int fd, const char *key_file, remote_tls_role role)
{
    raw_end end = {.fd = fd};
    remote_error error;
    remote_socket_tune(fd, !*key_file);
    if (*key_file) {
        insist(remote_tls_context_create(key_file, role, &end.context, &error) == DEVBUF_OK);
        end.ssl = remote_tls_context_new_ssl(end.context);
        insist(end.ssl && SSL_set_fd(end.ssl, fd));
        SSL_set_read_ahead(end.ssl, 1);
        insist(SSL_do_handshake(end.ssl) == 1);
    }
    return end;
}

static void close_end(const raw_end *self)
{
    SSL_free(self->ssl);
    remote_tls_context_destroy(self->context);
    close(self->fd);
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

int raw_serve(const char *key_file, size_t capacity)
{
    raw_end self = open_end(accept(STDIN_FILENO, NULL, NULL), key_file, REMOTE_TLS_SERVER);
    unsigned char *memory = malloc(capacity);
    insist(memory != NULL);
    for (int64_t request; receive_all(&self, &request, sizeof request);) {
        if (request < 0)
            send_all(&self, memory, (size_t)-request);
        else if (receive_all(&self, memory, (size_t)request))
            send_all(&self, "", 1);
    }
    free(memory);
    close_end(&self);
    return 0;
}

/* A mere fork would share this process's addresses, and so its branch history, as no real server does. */
raw_end raw_start(transport over)
{
    endpoint at;
    int listener = listen_as_endpoint(over, &at);
    const char *key_file = over == OVER_TLS ? shared_key_file() : "";
    pid_t peer = fork();
    insist(peer >= 0);
    if (peer == 0) {
        dup2(listener, STDIN_FILENO);
        execl("/proc/self/exe", "raw-peer", "peer", key_file, NULL);
        _exit(127);
    }
    close(listener);
    raw_end self = open_end(connect_to_endpoint(at), key_file, REMOTE_TLS_CLIENT);
    self.peer = peer;
    return self;
}

void raw_stop(raw_end *self)
{
    close_end(self);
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
