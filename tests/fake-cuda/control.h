/* The way into every driver call, and the list of live handles. One lock guards all of the simulator. */
#ifndef TESTS_FAKE_CUDA_CONTROL_H
#define TESTS_FAKE_CUDA_CONTROL_H

#include "fake_cuda.h"
#include "support/list.h"

#pragma GCC visibility push(hidden)

enum { MAX_DEVICES = 2, PAGE_BYTES = 2 << 20, MAX_PITCH = 1 << 21 };

/* NVIDIA publishes neither the device memory that these objects take nor the time that making one takes. The figures
 * are assumed. They are here so that creating an object can fail on a full GPU, and so that their number shows. */
enum { EVENT_BYTES = 64, STREAM_BYTES = 4096, MAPPING_BYTES = 256 };
enum { EVENT_NS = 1000, STREAM_NS = 20000, MAPPING_NS = 30000 };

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

/* Lets go of the lock for a moment, for a call that is waiting for a held kernel. */
void nap(void);

/* Handles are checked, so that a stale one is an error and not a crash. Each counts as a live object. */
typedef enum handle_kind {
    CONTEXT_HANDLE = 1,
    STREAM_HANDLE,
    EVENT_HANDLE,
    GRAPH_HANDLE,
    GRAPH_EXEC_HANDLE,
    PHYSICAL_HANDLE,
    MODULE_HANDLE
} handle_kind;

typedef struct tracked {
    handle_kind kind;
    CUcontext context; /* the object ends when this context does; may be NULL */
    dvb_link link;
} tracked;

void handle_open(tracked *object, handle_kind kind, CUcontext context);
void handle_close(tracked *object);
bool handle_is(const void *object, handle_kind kind);
tracked *handle_of_context(CUcontext context);

#pragma GCC visibility pop
#endif
