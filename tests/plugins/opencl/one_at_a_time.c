/* Puts one lock around all OpenCL calls. Oclgrind is not thread-safe, so tests that call OpenCL while devbuf's threads
 * do preload this library. */
#include <dlfcn.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* Each of these calls takes at most 14 integers or pointers and gives one, so one signature forwards them all. */
#define PARAMETERS                                                                                                     \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m, long n

#define LOCKED(name)                                                                                                   \
    long name(PARAMETERS);                                                                                             \
    long name(PARAMETERS)                                                                                              \
    {                                                                                                                  \
        long (*real)(PARAMETERS) = (long (*)(PARAMETERS))dlsym(RTLD_NEXT, #name);                                      \
        pthread_mutex_lock(&lock);                                                                                     \
        long result = real(a, b, c, d, e, f, g, h, i, j, k, l, m, n);                                                  \
        pthread_mutex_unlock(&lock);                                                                                   \
        return result;                                                                                                 \
    }

LOCKED(clCreateBuffer)
LOCKED(clCreateCommandQueue)
LOCKED(clCreateKernel)
LOCKED(clCreateSubBuffer)
LOCKED(clEnqueueBarrierWithWaitList)
LOCKED(clEnqueueCopyBuffer)
LOCKED(clEnqueueCopyBufferRect)
LOCKED(clEnqueueFillBuffer)
LOCKED(clEnqueueMapBuffer)
LOCKED(clEnqueueMarkerWithWaitList)
LOCKED(clEnqueueNDRangeKernel)
LOCKED(clEnqueueReadBuffer)
LOCKED(clEnqueueReadBufferRect)
LOCKED(clEnqueueUnmapMemObject)
LOCKED(clEnqueueWriteBuffer)
LOCKED(clEnqueueWriteBufferRect)
LOCKED(clFinish)
LOCKED(clFlush)
LOCKED(clGetEventInfo)
LOCKED(clReleaseCommandQueue)
LOCKED(clReleaseContext)
LOCKED(clReleaseEvent)
LOCKED(clReleaseKernel)
LOCKED(clReleaseMemObject)
LOCKED(clReleaseProgram)
LOCKED(clRetainCommandQueue)
LOCKED(clRetainContext)
LOCKED(clRetainMemObject)
LOCKED(clSetKernelArg)
LOCKED(clWaitForEvents)
