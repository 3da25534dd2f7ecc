#include "peer.h"

#include "bench_model.h"

#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

bool peer_try(const bench_peer *peer, char command)
{
    char reply = 0;
    return send(peer->socket, &command, 1, MSG_NOSIGNAL) == 1 && read(peer->socket, &reply, 1) == 1 && reply == command;
}

bool peer_start(bench_peer *peer, char **command)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    require(posix_spawn(&peer->process, command[0], &actions, NULL, command, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    peer->socket = ends[0];
    if (!peer_try(peer, PEER_IS_READY)) {
        peer_stop(peer);
        return false;
    }
    enter_model_folder();
    char folder[PATH_MAX];
    require(getcwd(folder, sizeof folder) && dprintf(peer->socket, "%s\n", folder) > 0);
    return true;
}

bool peer_start_release(bench_peer *peer, char *worker)
{
    const char *build = getenv("DEVBUF_BASELINE_BUILD");
    if (!build) {
        puts("skipped: DEVBUF_BASELINE_BUILD names no build of release 0.1; tools/bench.sh makes one and sets it");
        return false;
    }
    char libraries[2 * PATH_MAX], plugins[PATH_MAX];
    snprintf(libraries, sizeof libraries, "LD_LIBRARY_PATH=%s/core:%s/core/tensor", build, build);
    snprintf(plugins, sizeof plugins, "DEVBUF_PLUGIN_PATH=%s/plugins/cpu", build);
    require(peer_start(peer, (char *[]){"/usr/bin/env", libraries, plugins, worker, NULL}));
    return true;
}

void peer_ask(const bench_peer *peer, char command)
{
    require(peer_try(peer, command));
}

void peer_stop(const bench_peer *peer)
{
    close(peer->socket);
    waitpid(peer->process, NULL, 0);
}
