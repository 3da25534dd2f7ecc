/* Streams: lists of commands that run only when they must. */
#ifndef TESTS_FAKE_CUDA_STREAM_H
#define TESTS_FAKE_CUDA_STREAM_H

#include "memory.h"

#pragma GCC visibility push(hidden)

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
    const _Atomic uint32_t *flag; /* these two are for HOLD; see launch_hold */
    uint32_t ticket;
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
    CUevent timed_events; /* those that wait for the stream to reach them */
    CUresult lost;

    CUstreamCaptureStatus capture;
    CUstreamCaptureMode capture_mode;
    const void *capture_thread;
    struct CUgraph_st *graph; /* what has been captured so far */
};

extern CUstream all_streams;

CUstream stream_new(CUcontext context, unsigned flags);
CUstream stream_retain(CUstream stream);
void stream_release(CUstream stream);

/* Turns NULL and the special handles into the current context's own stream, and checks that the stream can be used. */
CUresult stream_find(CUstream *stream);

/* Creates a stream that the caller gets a handle to. */
CUresult stream_create(CUcontext context, unsigned flags, int priority, CUstream *out);

void stream_enqueue(CUstream stream, command work);
void stream_join_implicit(CUstream stream);

/* Runs the stream up to a position. False if a held kernel is in the way. */
bool stream_advance(CUstream stream, uint64_t position);

/* As stream_advance, but waits for held kernels. */
CUresult stream_finish(CUstream stream, uint64_t position);

/* Answers NOT_READY the first times, as counted in `queries`, and then forces the work. */
CUresult stream_query(CUstream stream, uint64_t position, unsigned *queries);

CUresult check_unused(const unsigned char *bytes, size_t size, const char *action);
CUresult finish_streams_of(CUcontext context);
void lose_context(CUcontext context, CUresult why);

#pragma GCC visibility pop
#endif
