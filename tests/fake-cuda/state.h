/* What the simulator's files share. One lock guards all of it. */
#ifndef TESTS_FAKE_CUDA_STATE_H
#define TESTS_FAKE_CUDA_STATE_H

#include "fake_cuda.h"

#include <stddef.h>

#pragma GCC visibility push(hidden)

enum { MOST_DEVICES = 2, PAGE_BYTES = 2 << 20, MAX_PITCH = 1 << 21 };

/* Returns from a driver function unless `result` is a success. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        CUresult tried = (call);                                                                                       \
        if (tried != CUDA_SUCCESS)                                                                                     \
            return tried;                                                                                              \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* Opens every driver function: holds the lock until the function returns, and fails as the driver would. */
#define ENTER(traits) ENTER_AS(__func__, traits)
#define ENTER_AS(name, traits)                                                                                         \
    __attribute__((cleanup(leave))) bool locked = false;                                                               \
    TRY(enter(name, traits, &locked))

enum {
    BEFORE_INIT = 1 << 0, /* works without cuInit */
    IN_CONTEXT = 1 << 1,  /* needs a current context that is not lost */
    UNSAFE = 1 << 2,      /* forbidden during a graph capture, unless the thread's mode is relaxed */
    RELEASES = 1 << 3     /* only gives something back */
};

CUresult enter(const char *function, unsigned traits, bool *locked);
void leave(const bool *locked);

extern fake_cuda_settings settings;
extern fake_cuda_counts counts;
extern _Thread_local bool in_host_function;

/* Aborts or counts; gives the result for the call that did it. */
__attribute__((format(printf, 1, 2))) CUresult violation(const char *format, ...);

/* Zeroed memory; aborts without it. */
void *allocate(size_t size);

/* Kernels from fake_cuda_hold are running. Waiting lets go of the lock. */
extern bool holding;
void wait_for_resume(void);

/* Handles are checked, so that a stale one is an error and not a crash. Each counts as a live object. */
typedef enum handle_kind { CONTEXT_HANDLE = 1, STREAM_HANDLE, EVENT_HANDLE, GRAPH_HANDLE, PHYSICAL_HANDLE } handle_kind;

typedef struct tracked {
    handle_kind kind;
    CUcontext context; /* whose end also ends it, or NULL */
    struct tracked *next, **link;
} tracked;

void handle_open(tracked *object, handle_kind kind, CUcontext context);
void handle_close(tracked *object);
bool handle_is(const void *object, handle_kind kind);
tracked *handle_of_context(CUcontext context);

/* context.c */

struct CUctx_st {
    tracked handle;
    CUdevice device;
    unsigned retains; /* of a primary context */
    CUresult lost;
    CUstream legacy;
    bool reaches[MOST_DEVICES];
};

bool is_device(CUdevice device);
CUcontext current_context(void);
CUresult check_current_context(void);

/* memory.c */

/* Bytes as the simulator reaches them. Only those that the driver tracks can be freed under it. */
typedef struct place {
    unsigned char *bytes;
    bool pageable, read_only;
} place;

typedef enum region_kind { DEVICE_MEMORY, RESERVATION, HOST_ALLOCATION, HOST_REGISTRATION } region_kind;

typedef struct region {
    unsigned char *bytes;
    size_t size;
    region_kind kind;
    CUcontext context; /* NULL for a reservation */
    unsigned long long id;
    bool read_only, own_address; /* the latter: the device's address is not the host's */
    struct page *pages;          /* of a reservation */
} region;

extern uint64_t used_bytes[MOST_DEVICES];

region *region_add(region description);
void region_remove(region *found);
region *region_at_address(CUdeviceptr address);
CUdeviceptr address_of(const unsigned char *bytes);
unsigned char *bytes_of(CUdeviceptr address);
unsigned char *map_bytes(size_t size);
void poison(unsigned char *bytes, size_t size);

/* A NULL `user` may reach any device's memory. */
CUresult resolve_device(CUdeviceptr address, size_t size, CUcontext user, place *out);
CUresult resolve_host(const void *pointer, size_t size, place *out);
CUresult resolve_unified(CUdeviceptr address, size_t size, CUcontext user, place *out);

/* Returns how many there were. */
unsigned free_regions_of(CUcontext context);

/* virtual.c */

/* The device whose memory is mapped and accessible at all these bytes, or -1. */
CUdevice reservation_device(const region *reservation, const unsigned char *bytes, size_t size);

/* stream.c */

typedef enum command_kind { COPY, FILL, WAIT, HOST_FUNCTION, HOLD, FAULT } command_kind;

typedef struct command {
    struct command *next;
    command_kind kind;
    place dst, src;
    size_t width, rows, dst_pitch, src_pitch;
    uint32_t pattern;
    size_t pattern_size;
    CUstream awaited;
    uint64_t position;
    CUhostFn function;
    void *user;
    void *staged; /* the driver's own copy of the source */
    bool joined;  /* part of the command before it, so the stream is no deeper */
} command;

struct CUstream_st {
    tracked handle;
    CUstream next;
    CUcontext context;
    unsigned references; /* its handle, events, commands that wait for it, and its own pending commands */
    unsigned flags;
    int priority;
    command *first, **last;
    uint64_t submitted, done;
    unsigned depth;
    unsigned queries;
    CUresult lost;

    CUstreamCaptureStatus capture;
    CUstreamCaptureMode capture_mode;
    const void *capture_thread;
    size_t captured_nodes;
};

extern CUstream all_streams;

CUstream stream_new(CUcontext context, unsigned flags);
CUstream stream_retain(CUstream stream);
void stream_release(CUstream stream);

/* Turns NULL and the special handles into the current context's own stream, and checks that the stream can be used. */
CUresult stream_find(CUstream *stream);

void stream_enqueue(CUstream stream, command work);
void stream_join_implicit(CUstream stream);

/* Runs the stream up to a position. The first is false if a held kernel is in the way; the second waits for it. */
bool stream_advance(CUstream stream, uint64_t position);
CUresult stream_finish(CUstream stream, uint64_t position);

/* Answers NOT_READY the first times, as counted in `queries`, and then forces the work. */
CUresult stream_query(CUstream stream, uint64_t position, unsigned *queries);

CUresult check_unused(const unsigned char *bytes, size_t size, const char *action);
CUresult finish_streams_of(CUcontext context);
void lose_context(CUcontext context, CUresult why);

/* event.c */
void event_delete(CUevent event);

/* capture.c */
CUresult check_unsafe_call(void);
CUresult check_legacy_use(CUcontext context);
CUresult invalidate_capture(CUstream stream, CUresult why);

/* copy.c */
void run_transfer(const command *work);
CUresult memcpy_batch_12080(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, size_t *failed,
                            CUstream stream);
CUresult memcpy_batch_13000(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, CUstream stream);

#pragma GCC visibility pop
#endif
