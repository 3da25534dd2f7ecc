#include "base/host_copy.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { LINE = 64, BURST = 8 * LINE };

static const uint64_t PIECE = 1 * DVB_MIB;
static const uint64_t MIN_STREAMED_PART = 2 * DVB_KIB; /* a shorter copy is mostly head and tail */

static _Thread_local bool thread_is_streaming;

typedef struct host_job {
    uint8_t *dst;
    const uint8_t *src; /* for a fill, two lines of the pattern */
    uint64_t size;
    bool is_fill, is_streaming;
    _Atomic uint64_t taken;
} host_job;

static void write_plainly(const host_job *job, uint64_t offset, uint64_t size)
{
    uint8_t *dst = job->dst + offset;
    if (!job->is_fill) {
        memcpy(dst, job->src + offset, size);
        return;
    }
    uint8_t line[LINE];
    memcpy(line, job->src + offset % LINE, LINE);
    for (; size >= LINE; dst += LINE, size -= LINE)
        memcpy(dst, line, LINE);
    memcpy(dst, line, size);
}

#if defined(__x86_64__)
static const uint64_t TWO_STREAMS_FROM = 8 * DVB_KIB;

/* Streaming stores skip the read of each line that a plain store starts with. */
__attribute__((target("avx"))) static void stream_burst(const host_job *job, uint64_t offset)
{
    const uint8_t *src = job->src + (job->is_fill ? offset % LINE : offset);
    const size_t src_step = job->is_fill ? 0 : LINE;
    __m256i *dst = (__m256i *)(job->dst + offset);
    for (size_t line = 0; line < BURST / LINE; line++, src += src_step, dst += 2) {
        const __m256i low = _mm256_loadu_si256((const __m256i *)src),
                      high = _mm256_loadu_si256((const __m256i *)src + 1);
        _mm256_stream_si256(dst, low);
        _mm256_stream_si256(dst + 1, high);
    }
}

/* Walking two halves in turn keeps more reads in flight. More streams, or shorter bursts, are far slower on AMD's
 * cores, and so are two streams within one page. The destination is aligned to a line. Gives how many bytes it wrote.
 */
__attribute__((target("avx"))) static uint64_t stream(const host_job *job, uint64_t offset, uint64_t size)
{
    const uint64_t half = size < TWO_STREAMS_FROM ? 0 : dvb_round_down(size / 2, BURST);
    for (uint64_t at = offset; at < offset + half; at += BURST) {
        stream_burst(job, at);
        stream_burst(job, at + half);
    }
    const uint64_t streamed = dvb_round_down(size, BURST);
    for (uint64_t at = offset + 2 * half; at < offset + streamed; at += BURST)
        stream_burst(job, at);
    return streamed;
}
#endif

static void write_piece(const host_job *job, uint64_t offset, uint64_t size)
{
    const uint64_t end = offset + size;
#if defined(__x86_64__)
    if (job->is_streaming && __builtin_cpu_supports("avx")) {
        uint64_t head = dvb_min(size, -(uintptr_t)(job->dst + offset) % LINE);
        write_plainly(job, offset, head);
        offset += head + stream(job, offset + head, size - head);
    }
#endif
    write_plainly(job, offset, end - offset);
}

void dvb_host_copy_fence(void)
{
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

static void write_pieces(void *argument, bool is_caller)
{
    (void)is_caller;
    host_job *job = argument;
    for (uint64_t offset; (offset = atomic_fetch_add(&job->taken, PIECE)) < job->size;)
        write_piece(job, offset, dvb_min(PIECE, job->size - offset));
    dvb_host_copy_fence();
}

static void write_all(dvb_thread_pool *threads, host_job *job)
{
    job->is_streaming |= job->size >= DVB_STREAM_STORES_FROM;
    if (job->size < DVB_SHARE_COPY_FROM)
        write_piece(job, 0, job->size);
    else
        dvb_thread_pool_run(threads, write_pieces, job, job->size / PIECE);
}

bool dvb_host_copy_set_streaming(bool is_streaming)
{
    const bool was_streaming = thread_is_streaming;
    thread_is_streaming = is_streaming;
    return was_streaming;
}

bool dvb_host_copy_unfenced(dvb_thread_pool *threads, void *dst, const void *src, uint64_t size, const void *next_src)
{
    if (size < MIN_STREAMED_PART) {
        memcpy(dst, src, size);
        return false;
    }
    /* The hardware cannot foresee the jump to the next block, and takes some lines to pick up a new stream. */
    for (size_t offset = 0; next_src && offset < BURST; offset += LINE)
        __builtin_prefetch((const void *)((uintptr_t)next_src + offset));
    host_job job = {.dst = dst, .src = src, .size = size, .is_streaming = thread_is_streaming};
    write_all(threads, &job);
    return job.is_streaming;
}

void dvb_host_copy(dvb_thread_pool *threads, void *dst, const void *src, uint64_t size)
{
    if (dvb_host_copy_unfenced(threads, dst, src, size, NULL))
        dvb_host_copy_fence();
}

void dvb_host_fill(dvb_thread_pool *threads, void *dst, uint64_t size, const void *pattern, size_t pattern_size)
{
    if (pattern_size == 1 && size < DVB_SHARE_COPY_FROM) {
        memset(dst, *(const uint8_t *)pattern, size);
        return;
    }
    uint8_t lines[2 * LINE];
    for (size_t i = 0; i < sizeof lines; i++)
        lines[i] = ((const uint8_t *)pattern)[i & (pattern_size - 1)];
    write_all(threads, &(host_job){.dst = dst, .src = lines, .size = size, .is_fill = true});
}
