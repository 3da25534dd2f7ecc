#include "address.h"

#include "input.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

void remote_address_set_port(remote_address *address, unsigned port)
{
    bool is_ipv6 = strchr(address->host, ':');
    snprintf(address->port, sizeof address->port, "%hu", (unsigned short)port);
    snprintf(address->text, sizeof address->text, "%s%s%s:%s", is_ipv6 ? "[" : "", address->host, is_ipv6 ? "]" : "",
             address->port);
}

/* Splits `text` in place into host and port. False if it has stray brackets or colons. */
static bool split(char *text, const char **host, const char **port)
{
    bool bracketed = *text == '[';
    char *end = text + strcspn(text, bracketed ? "]" : ":");
    *host = text + bracketed;
    if (bracketed) {
        if (!*end)
            return false;
        *end++ = '\0';
    }
    *port = *end == ':' ? end + 1 : ADDRESS_DEFAULT_PORT;
    bool is_whole = **port && (!*end || *end == ':') && !strchr(*port, ':');
    *end = '\0';
    return is_whole;
}

devbuf_status remote_address_parse(const char *text, size_t length, remote_address *out, remote_error *error)
{
    char copy[sizeof out->host];
    for (; length > 0 && isspace((unsigned char)*text); length--)
        text++;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= sizeof copy)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "an address has at most %zu characters", sizeof copy - 1);
    snprintf(copy, sizeof copy, "%.*s", (int)length, text);

    const char *host = "", *port = copy;
    if (!is_number(copy) && !split(copy, &host, &port))
        return remote_error_set(error, DEVBUF_ERR_INVALID,
                                "\"%.*s\" is not an address; write it as HOST:PORT, or [::1]:PORT for IPv6",
                                (int)length, text);
    unsigned long number = strtoul(port, NULL, 10);
    if (!is_number(port) || number > 65535)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "the port \"%s\" is not a number from 0 to 65535", port);

    *out = (remote_address){0};
    snprintf(out->host, sizeof out->host, "%s", *host ? host : ADDRESS_DEFAULT_HOST);
    remote_address_set_port(out, (unsigned)number);
    return DEVBUF_OK;
}

devbuf_status remote_address_of_path(const char *typed_path, remote_address *out, remote_error *error)
{
    char path[PATH_MAX];
    if (remote_path_expand(typed_path, path, error))
        return error->status;
    *out = (remote_address){.is_unix = true, .local.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof out->local.sun_path)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "a socket's path has 1 to %zu bytes, and this one has %zu",
                                sizeof out->local.sun_path - 1, length);
    memcpy(out->local.sun_path, path, length);
    snprintf(out->text, sizeof out->text, "unix:%s", out->local.sun_path);
    return DEVBUF_OK;
}

devbuf_status remote_address_try(const remote_address *address, remote_address_attempt_fn *attempt, void *user,
                                 const char *verb, int *fd, remote_error *error)
{
    struct sockaddr_un path = address->local;
    struct addrinfo local = {.ai_family = AF_UNIX, .ai_addr = (struct sockaddr *)&path, .ai_addrlen = sizeof path};
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found = &local;
    int code = address->is_unix ? 0 : getaddrinfo(address->host, address->port, &hints, &found);
    if (code)
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "cannot find the host \"%s\": %s", address->host,
                                gai_strerror(code));

    *fd = -1;
    for (const struct addrinfo *candidate = found; candidate; candidate = candidate->ai_next) {
        *fd = attempt(candidate, user);
        /* If the port is taken, a server must not move on to the name's next address, where no client would look. */
        if (*fd >= 0 || errno == EADDRINUSE)
            break;
    }
    devbuf_status status = DEVBUF_OK;
    if (*fd < 0)
        status = remote_error_set_errno(error, errno == EACCES ? DEVBUF_ERR_DENIED : DEVBUF_ERR_UNAVAILABLE,
                                        "cannot %s %s", verb, address->text);
    if (found != &local)
        freeaddrinfo(found);
    return status;
}
