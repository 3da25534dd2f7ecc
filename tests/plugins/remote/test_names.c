/* A host name with two addresses, as "localhost" has on most machines. This program is its own resolver. */
#include "server/listener.h"
#include "support/support.h"

#include <netinet/in.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req, struct addrinfo **pai)
{
    (void)name, (void)req;
    static struct sockaddr_in places[2];
    static struct addrinfo found[2];
    for (uint32_t i = 0; i < 2; i++) {
        places[i] = (struct sockaddr_in){.sin_family = AF_INET,
                                         .sin_port = htons(strtoul(service, NULL, 10)),
                                         .sin_addr.s_addr = htonl(INADDR_LOOPBACK + i)};
        found[i] = (struct addrinfo){.ai_family = AF_INET,
                                     .ai_addr = (struct sockaddr *)&places[i],
                                     .ai_addrlen = sizeof *places,
                                     .ai_next = i ? NULL : &found[1]};
    }
    *pai = found;
    return 0;
}

void freeaddrinfo(struct addrinfo *ai)
{
    (void)ai;
}

static void a_second_server_does_not_settle_on_another_address_of_the_name(void **state)
{
    (void)state;
    remote_address address;
    remote_error error;
    server_listener first, second;
    assert_ok(remote_address_parse("twice:0", strlen("twice:0"), &address, &error));
    assert_ok(server_listener_open(&address, &first, &error));
    assert_int_equal(server_listener_open(&first.address, &second, &error), DEVBUF_ERR_UNAVAILABLE);
    assert_non_null(strstr(error.text, "in use"));
    server_listener_close(&first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_server_does_not_settle_on_another_address_of_the_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
