/* A backend with every optional group, whose calls a test can count, hold and fail. Its streams run nothing until an
 * event is polled, and it notes each promise of devbuf/backend.h that the core breaks. */
#ifndef TESTS_CORE_MOCK_H
#define TESTS_CORE_MOCK_H

#include <devbuf/backend.h>

typedef enum mock_slot {
    MOCK_OPEN,
    MOCK_CLOSE,
    MOCK_MALLOC,
    MOCK_FREE,
    MOCK_UPLOAD,
    MOCK_DOWNLOAD,
    MOCK_RUN,
    MOCK_DESCRIBE,
    MOCK_WRAP,
    MOCK_ALLOC_HOST,
    MOCK_REGISTER_HOST,
    MOCK_RESERVE,
    MOCK_COMMIT,
    MOCK_DECOMMIT,
    MOCK_STREAM_CREATE,
    MOCK_SUBMIT,
    MOCK_SUBMIT_BATCH,
    MOCK_RECORD,
    MOCK_POLL,
    MOCK_CHECK,
    MOCK_FOLLOW,
    MOCK_WORK, /* no callback, but the device running one submitted operation; holding it stalls every stream */
    MOCK_SLOT_COUNT
} mock_slot;

#define MOCK_EVERY_CALL 0
#define MOCK_NATIVE_KIND DEVBUF_NATIVE_FIRST_CUSTOM
#define MOCK_DLPACK_TYPE 10
#define MOCK_FAILURE_TEXT "mock code 77"

typedef struct mock_stream mock_stream;
typedef struct mock_object mock_object;

typedef struct mock {
    /* A test may change these before it installs the mock. */
    devbuf_callbacks table;
    devbuf_device_ops devices;
    devbuf_memory_ops memory;
    devbuf_stream_ops streams;
    devbuf_range_ops ranges;
    uint64_t capacity, stream_depth;
    uint64_t lacks;     /* abilities that its devices clear */
    bool has_addresses; /* its handles are declared to be addresses, of DLPack type MOCK_DLPACK_TYPE */
    bool host_pointer;  /* the CPU may reach device memory */
    bool submit_waits;  /* every submit waits for the device, as a pageable copy does in some drivers */

    /* The rest belongs to the mock, under its lock. */
    struct {
        uint64_t calls, fail_at;
        devbuf_status failure;
        bool held;
    } slots[MOCK_SLOT_COUNT];
    devbuf_env *env;
    mock_object *objects;
    mock_stream *all_streams;
    uint64_t used_bytes, largest_copy, pageable_bytes, allowed_steps;
    unsigned callers, open_devices, unfinished_work, blocked_submits;
    int32_t last_priority;
    bool ended;
    const char *broken_promise;
} mock;

mock *mock_create(void);
devbuf_status mock_install(mock *m, devbuf_env *env, const char *name);

/* Waits for the mock's environment to end, and frees the mock. Gives the first broken promise, or NULL. */
const char *mock_finish(mock *m);

/* The nth call from now fails, or every one. DEVBUF_OK ends the failures. */
void mock_fail(mock *m, mock_slot slot, uint64_t nth, devbuf_status status);

/* Calls wait inside the slot until it is resumed. */
void mock_hold(mock *m, mock_slot slot);
void mock_resume(mock *m, mock_slot slot);

/* While MOCK_WORK is held, lets each stream run its first `steps` steps all the same. */
void mock_allow_work(mock *m, uint64_t steps);

/* A consistent copy, to read its figures from. */
mock mock_snapshot(mock *m);
uint64_t mock_calls(mock *m, mock_slot slot);

/* The runtime's side: a stream of its own, and a kernel that sets `size` bytes at a native address. */
void *mock_native_stream(mock *m);
void mock_launch_memset(void *native_stream, uint64_t address, unsigned char value, uint64_t size);

#endif
