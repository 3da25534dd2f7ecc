#include "spy.h"

#include "cuda/driver.h"
#include "support/support.h"

#define SPIED_FUNCTIONS(X) CUDA_FUNCTIONS(X) X(MemcpyBatchAsync12, 12080) X(MemcpyBatchAsync13, 13000)

#define SPY_INDEX(name, version) INDEX_##name,
#define SPY_NAME(name, version) "cu" #name,
enum { SPIED_FUNCTIONS(SPY_INDEX) FUNCTION_COUNT };
static const char *const names[] = {SPIED_FUNCTIONS(SPY_NAME)};

/* Every driver function takes at most nine integers or pointers. The 64-bit calling conventions pass each in a word of
 * its own and let the callee ignore spare ones, so one signature can forward them all. */
#define WORDS                                                                                                          \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i
typedef CUresult driver_function(WORDS);

static _Atomic(driver_function *) originals[FUNCTION_COUNT];
static _Atomic uint64_t counts[FUNCTION_COUNT];
static _Atomic(spy_hook *) current_hook;
static _Atomic CUdevice_attribute hidden_attribute;

static pthread_mutex_t failure_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *function;
    unsigned calls_left;
    CUresult result;
} failure;

/* The name of both forms of the batch copy is the one in cuda.h. */
static const char *name_of(int index)
{
    return index == INDEX_MemcpyBatchAsync12 || index == INDEX_MemcpyBatchAsync13 ? "cuMemcpyBatchAsync" : names[index];
}

/* A program can do nothing about the failure of one of these. */
static bool only_gives_back(const char *function)
{
    static const char *const parts[] = {"Release", "Free", "Destroy",  "Unmap",      "Unregister",
                                        "Push",    "Pop",  "Exchange", "Synchronize"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strstr(function, parts[i]))
            return true;
    return false;
}

static CUresult injected_failure(const char *function)
{
    pthread_mutex_lock(&failure_lock);
    bool is_counted =
        failure.calls_left && (failure.function ? strcmp(function, failure.function) == 0 : !only_gives_back(function));
    CUresult result = is_counted && --failure.calls_left == 0 ? failure.result : CUDA_SUCCESS;
    pthread_mutex_unlock(&failure_lock);
    return result;
}

static CUresult intercept(int index, WORDS)
{
    counts[index]++;
    spy_hook *hook = current_hook;
    CUresult result = hook ? hook(name_of(index)) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS)
        result = injected_failure(name_of(index));
    if (result != CUDA_SUCCESS)
        return result;
    driver_function *original = originals[index];
    result = original(a, b, c, d, e, f, g, h, i);
    if (index == INDEX_DeviceGetAttribute && (CUdevice_attribute)b == hidden_attribute)
        *(int *)a = 0;
    return result;
}

#define SPY_THUNK(name, version)                                                                                       \
    static CUresult spy_##name(WORDS)                                                                                  \
    {                                                                                                                  \
        return intercept(INDEX_##name, a, b, c, d, e, f, g, h, i);                                                     \
    }
SPIED_FUNCTIONS(SPY_THUNK)

void spy_on(devbuf_env *env)
{
    uint32_t device_count = 0;
    assert_ok(devbuf_device_count(env, "cuda", &device_count));
    cuda_driver *cu = devbuf_find_callbacks(env, "cuda")->user;
#define SPY_INSTALL(name, version)                                                                                     \
    if (cu->name) {                                                                                                    \
        originals[INDEX_##name] = (driver_function *)(void (*)(void))cu->name;                                         \
        cu->name = (__typeof__(cu->name))(void (*)(void))spy_##name;                                                   \
    }
    SPIED_FUNCTIONS(SPY_INSTALL)
}

void spy_reset(void)
{
    for (int i = 0; i < FUNCTION_COUNT; i++)
        counts[i] = 0;
    spy_fail(NULL, 0, CUDA_SUCCESS);
    spy_hide_attribute(0);
    spy_set_hook(NULL);
}

uint64_t spy_calls(const char *function)
{
    uint64_t sum = 0;
    bool is_known = false;
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        if (!function || strcmp(function, name_of(i)) == 0) {
            sum += counts[i];
            is_known = true;
        }
    }
    if (!is_known)
        fail_msg("the plugin never looks up %s", function);
    return sum;
}

bool spy_fail(const char *function, unsigned nth, CUresult result)
{
    pthread_mutex_lock(&failure_lock);
    bool was_pending = failure.calls_left > 0;
    failure.function = function;
    failure.calls_left = nth;
    failure.result = result;
    pthread_mutex_unlock(&failure_lock);
    return was_pending;
}

bool spy_has_failed(void)
{
    pthread_mutex_lock(&failure_lock);
    bool has_failed = failure.calls_left == 0;
    pthread_mutex_unlock(&failure_lock);
    return has_failed;
}

void spy_hide_attribute(CUdevice_attribute attribute)
{
    hidden_attribute = attribute;
}

void spy_set_hook(spy_hook *hook)
{
    current_hook = hook;
}
