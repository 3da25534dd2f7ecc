/* What /proc says of this process's threads, and a fork that needs to know it. */
#ifndef TESTS_SUPPORT_PROC_H
#define TESTS_SUPPORT_PROC_H

#include <stdbool.h>
#include <sys/types.h>

/* Finds the first line that starts with `prefix` in the file FOLDER/NAME, and copies the rest of that line. False if
 * there is no such line or file, as when a thread has ended. */
bool read_proc_line(const char *folder, const char *name, const char *prefix, char *rest, size_t room);

bool thread_is_asleep(pid_t id);

/* fork, for a child that goes on without exec. A sanitizer's allocator does not unlock itself in the child, so the
 * child would hang if another thread was allocating at that moment. Under a sanitizer, this therefore first waits up to
 * a second for the other threads to sleep. */
pid_t fork_beside_threads(void);

#endif
