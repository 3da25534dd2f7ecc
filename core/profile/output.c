#include "profile/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SIBLINGS = 100000, PIPE_PATIENCE_MS = 2000 };

static const char CLOSING[] = {'\n', ']', '\n'};

/* ---- Choosing the file ---- */

/* In clock ticks since the machine started, or 0. A process's id can be used again, but not together with this. */
static unsigned long long process_start_time(int pid)
{
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    const size_t size = file ? fread(line, 1, sizeof line - 1, file) : 0;
    if (file)
        fclose(file);
    line[size] = '\0';
    const char *field = strrchr(line, ')'); /* the end of the second field; the time is in the 22nd */
    for (int i = 2; i < 22 && field; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

static void make_header(char header[DVB_OUTPUT_HEADER_SIZE], int pid, unsigned long long start_time)
{
    snprintf(header, DVB_OUTPUT_HEADER_SIZE,
             "[\n{\"ph\":\"M\",\"name\":\"devbuf_profile\",\"pid\":%d,\"tid\":%d,\"ts\":0,"
             "\"args\":{\"format\":1,\"process_start\":%llu}}",
             pid, pid, start_time);
}

/* Whether the process that wrote a file with this beginning is still running. */
static bool has_running_author(const char *beginning)
{
    static const char key[] = "\"pid\":";
    const char *member = strstr(beginning, key);
    const int pid = member ? (int)strtol(member + strlen(key), NULL, 10) : 0;
    const unsigned long long start_time = process_start_time(pid);
    char header[DVB_OUTPUT_HEADER_SIZE];
    make_header(header, pid, start_time);
    return (start_time || pid == getpid()) && strncmp(beginning, header, strlen(header)) == 0;
}

/* The rank that MPI, Slurm or torchrun has given this process, or 0. */
static unsigned long launcher_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = secure_getenv(names[i]);
        if (value)
            return strtoul(value, NULL, 10);
    }
    return 0;
}

/* Replaces %p, and puts `suffix` before the extension. False if the result is too long. */
static bool make_path(char path[PATH_MAX], const char *pattern, const char *suffix)
{
    const char *name = basename(pattern), *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : name + strlen(name);
    size_t used = 0;
    for (const char *at = pattern; used < PATH_MAX; at++) {
        if (at == extension)
            used += (size_t)snprintf(path + used, PATH_MAX - used, "%s", suffix);
        if (!*at || used >= PATH_MAX)
            break;
        const bool is_id = at[0] == '%' && at[1] == 'p';
        used += (size_t)(is_id ? snprintf(path + used, PATH_MAX - used, "%d", (int)getpid())
                               : snprintf(path + used, PATH_MAX - used, "%c", *at));
        at += is_id;
    }
    return used < PATH_MAX;
}

/* An earlier run's profile may be replaced, but not one that this process or its parent has just finished. */
static bool is_free(const dvb_output *output, bool may_replace)
{
    char beginning[DVB_OUTPUT_HEADER_SIZE] = "";
    return pread(output->fd, beginning, sizeof beginning - 1, 0) == 0 ||
           (may_replace && !has_running_author(beginning));
}

/* Opens and locks `path`. EBUSY if it is somebody else's. */
static int claim(dvb_output *output, bool may_replace)
{
    const int access = output->is_regular ? O_RDWR | O_CREAT : O_WRONLY | O_NONBLOCK;
    output->fd = open(output->path, access | O_CLOEXEC | O_NOCTTY, 0666);
    if (output->fd < 0)
        return errno == ENXIO ? EPIPE : errno;
    const bool is_locked = flock(output->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    int error = is_locked || (output->is_regular && !is_free(output, may_replace)) ? EBUSY : 0;
    if (!error && output->is_regular && ftruncate(output->fd, 0) != 0)
        error = errno;
    if (error)
        dvb_output_close(output);
    return error;
}

int dvb_output_open(dvb_output *output, const char *pattern, bool is_forked_child)
{
    const int pid = getpid();
    *output = (dvb_output){.fd = -1};
    make_header(output->header, pid, process_start_time(pid));
    if (!make_path(output->path, pattern, ""))
        return ENAMETOOLONG;
    struct stat existing;
    output->is_regular = stat(output->path, &existing) != 0 || S_ISREG(existing.st_mode);
    if (!output->is_regular)
        return is_forked_child ? EBUSY : claim(output, false);

    /* One rank may end before another begins, so locking alone would not keep them apart. */
    const bool has_id = strstr(pattern, "%p");
    const unsigned long rank = has_id ? 0 : launcher_rank();
    int error = EBUSY;
    for (int attempt = is_forked_child && !has_id; error == EBUSY && attempt < MAX_SIBLINGS; attempt++) {
        char suffix[32] = "";
        if (attempt > 0)
            snprintf(suffix, sizeof suffix, ".%d-%d", pid, attempt);
        else if (rank)
            snprintf(suffix, sizeof suffix, ".rank%lu", rank);
        error = make_path(output->path, pattern, suffix) ? claim(output, attempt == 0 && !has_id) : ENAMETOOLONG;
    }
    return error;
}

void dvb_output_close(dvb_output *output)
{
    if (output->fd < 0)
        return;
    flock(output->fd, LOCK_UN); /* A forked child shares the lock, and would keep it. */
    close(output->fd);
    output->fd = -1;
}

/* ---- Appending ---- */

static int write_all(const dvb_output *output, const char *bytes, size_t size, size_t *done)
{
    for (*done = 0; *done < size;) {
        const ssize_t written = output->is_regular
                                    ? pwrite(output->fd, bytes + *done, size - *done, output->length + (off_t)*done)
                                    : write(output->fd, bytes + *done, size - *done);
        if (written > 0)
            *done += (size_t)written;
        else if (written == 0)
            return EIO;
        else if (errno != EAGAIN && errno != EINTR)
            return errno;
        else if (poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, PIPE_PATIENCE_MS) == 0)
            return ETIMEDOUT;
    }
    return 0;
}

/* Closes the array after the last whole event, in bytes that the file already has. */
static void cut_torn_event(dvb_output *output, const char *events, size_t written)
{
    size_t kept = written > sizeof CLOSING ? written - sizeof CLOSING : 0;
    while (kept > 0 && memcmp(events + kept, ",\n", 2) != 0)
        kept--;
    output->length += (off_t)kept;
    size_t closed = 0;
    if (output->length)
        write_all(output, CLOSING, sizeof CLOSING, &closed);
    (void)!ftruncate(output->fd, output->length + (off_t)closed);
}

int dvb_output_append(dvb_output *output, char *events, size_t size, bool is_last)
{
    memcpy(events + size, CLOSING, sizeof CLOSING);
    size_t written = 0;
    const int error = write_all(output, events, size + (output->is_regular || is_last ? sizeof CLOSING : 0), &written);
    if (!error)
        output->length += (off_t)size;
    else if (output->is_regular)
        cut_torn_event(output, events, written);
    return error;
}
