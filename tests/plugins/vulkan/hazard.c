/* Leaves out a barrier, for finds_hazard.sh. */
#include "runtime.h"

TEST(a_copy_reads_what_another_is_writing)
{
    devbuf_device *device = a_device("vulkan");
    devbuf_buffer *first = a_blank_buffer(device, 64), *second = a_blank_buffer(device, 64);
    const runtime_work work = runtime_begin(device, native_queue_of(a_queue(device)));
    runtime_copy(&work, second, first);
    runtime_copy(&work, a_blank_buffer(device, 64), second);
    runtime_free(&work);
}
