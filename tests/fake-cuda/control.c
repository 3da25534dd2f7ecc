#include "control.h"

#include "capture.h"
#include "context.h"
#include "kernel.h"
#include "stream.h"
#include "support/clock.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FUNCTIONS = 128 };

fake_cuda_settings settings;
fake_cuda_counts counts;
_Thread_local bool in_host_function;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t resumes; /* what the kernels of fake_cuda_hold wait for */
static bool initialised, ever_initialised, forked, tolerant;

static struct {
    const char *function;
    uint64_t count;
} calls[MAX_FUNCTIONS];

static struct {
    const char *function;
    unsigned calls_left;
    CUresult result;
} failure;

static void *handle_tree;
static dvb_list handle_list;

CUresult violation(const char *format, ...)
{
    counts.violations++;
    if (tolerant)
        return CUDA_ERROR_ILLEGAL_STATE;
    va_list arguments;
    va_start(arguments, format);
    fputs("simulated CUDA driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    forked = ever_initialised;
    after_fork();
}

__attribute__((constructor)) static void load(void)
{
    settings = fake_cuda_defaults();
    pthread_atfork(before_fork, after_fork, in_child);
}

/* cuda.h turns many names into versioned ones. */
static bool is_named(const char *function, const char *name)
{
    size_t length = strlen(name);
    return strncmp(function, name, length) == 0 && (function[length] == '\0' || function[length] == '_');
}

static void count_call(const char *function)
{
    size_t i = 0;
    while (calls[i].function && calls[i].function != function)
        i++;
    calls[i].function = function;
    calls[i].count++;
}

static CUresult injected_failure(const char *function, unsigned traits)
{
    bool counted = failure.function ? is_named(function, failure.function) : !(traits & RELEASES);
    if (!counted || failure.calls_left == 0 || --failure.calls_left > 0)
        return CUDA_SUCCESS;
    bool fatal = failure.result == CUDA_ERROR_ILLEGAL_ADDRESS || failure.result == CUDA_ERROR_LAUNCH_FAILED;
    if (fatal && current_context())
        lose_context(current_context(), failure.result);
    return failure.result;
}

CUresult enter(const char *function, unsigned traits, bool *locked)
{
    if (in_host_function)
        return violation("%s was called from a host function", function);
    pthread_mutex_lock(&lock);
    *locked = true;
    count_call(function);
    if (forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (settings.init_result == CUDA_ERROR_STUB_LIBRARY)
        return CUDA_ERROR_STUB_LIBRARY;
    if (!initialised && !(traits & BEFORE_INIT))
        return CUDA_ERROR_NOT_INITIALIZED;
    TRY(injected_failure(function, traits));
    if (traits & IN_CONTEXT)
        TRY(check_current_context());
    return traits & UNSAFE ? check_unsafe_call() : CUDA_SUCCESS;
}

void leave(const bool *locked)
{
    if (*locked)
        pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned int Flags)
{
    ENTER(BEFORE_INIT);
    REQUIRE(Flags == 0);
    TRY(settings.init_result);
    initialised = ever_initialised = true;
    return CUDA_SUCCESS;
}

void nap(void)
{
    const struct timespec moment = dvb_timespec(200 * DVB_MICROSECOND);
    pthread_mutex_unlock(&lock);
    nanosleep(&moment, NULL);
    pthread_mutex_lock(&lock);
}

static int compare_pointers(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void handle_open(tracked *object, handle_kind kind, CUcontext context)
{
    *object = (tracked){.kind = kind, .context = context};
    dvb_list_append(&handle_list, &object->link);
    if (!tsearch(object, &handle_tree, compare_pointers))
        abort();
    counts.objects++;
}

void handle_close(tracked *object)
{
    if (object->kind == EVENT_HANDLE || object->kind == STREAM_HANDLE)
        overhead_bytes[object->context->device] -= object->kind == EVENT_HANDLE ? EVENT_BYTES : STREAM_BYTES;
    dvb_list_remove(&handle_list, &object->link);
    tdelete(object, &handle_tree, compare_pointers);
    counts.objects--;
}

bool handle_is(const void *object, handle_kind kind)
{
    return object && tfind(object, &handle_tree, compare_pointers) && ((const tracked *)object)->kind == kind;
}

tracked *handle_of_context(CUcontext context)
{
    DVB_LIST_FOR_EACH(object, &handle_list, tracked, link) {
        if (object->context == context)
            return object;
    }
    return NULL;
}

fake_cuda_settings fake_cuda_defaults(void)
{
    const char *version = getenv("FAKE_CUDA_VERSION"), *devices = getenv("FAKE_CUDA_DEVICES");
    return (fake_cuda_settings){.driver_version = version ? (int)strtol(version, NULL, 10) : 13000,
                                .device_count = devices && strcmp(devices, "1") == 0 ? 1 : MAX_DEVICES,
                                .total_bytes = UINT64_C(16) << 30};
}

void fake_cuda_configure(const fake_cuda_settings *wanted)
{
    pthread_mutex_lock(&lock);
    tolerant = initialised = false;
    if (counts.objects)
        violation("%llu objects are alive as the driver starts over", (unsigned long long)counts.objects);
    settings = *wanted;
    counts.violations = counts.overhead_ns = counts.staged_peer_copies = 0;
    failure.calls_left = 0;
    memset(calls, 0, sizeof calls);
    pthread_mutex_unlock(&lock);
}

fake_cuda_counts fake_cuda_count(void)
{
    pthread_mutex_lock(&lock);
    fake_cuda_counts now = counts;
    for (int device = 0; device < MAX_DEVICES; device++) {
        now.device_bytes += used_bytes[device];
        now.overhead_bytes += overhead_bytes[device];
    }
    pthread_mutex_unlock(&lock);
    return now;
}

uint64_t fake_cuda_calls(const char *function)
{
    uint64_t sum = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; calls[i].function; i++)
        if (!function || is_named(calls[i].function, function))
            sum += calls[i].count;
    pthread_mutex_unlock(&lock);
    return sum;
}

bool fake_cuda_fail(const char *function, unsigned nth, CUresult result)
{
    pthread_mutex_lock(&lock);
    bool was_armed = failure.calls_left > 0;
    failure.function = function;
    failure.calls_left = nth;
    failure.result = result;
    pthread_mutex_unlock(&lock);
    return was_armed;
}

static bool find_for_test(CUstream *stream)
{
    if (stream_find(stream) == CUDA_SUCCESS)
        return true;
    violation("a test's kernel was launched on a stream that cannot be used");
    return false;
}

void fake_cuda_hold(CUstream stream)
{
    pthread_mutex_lock(&lock);
    if (find_for_test(&stream))
        launch_hold(stream, &resumes, resumes + 1);
    pthread_mutex_unlock(&lock);
}

void fake_cuda_fault(CUstream stream)
{
    pthread_mutex_lock(&lock);
    if (find_for_test(&stream))
        stream_enqueue(stream, (command){.kind = FAULT});
    pthread_mutex_unlock(&lock);
}

void fake_cuda_resume(void)
{
    resumes++;
}

void fake_cuda_tolerate_violations(void)
{
    pthread_mutex_lock(&lock);
    tolerant = true;
    pthread_mutex_unlock(&lock);
}
