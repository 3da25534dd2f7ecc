/* What the CUDA tests share. They run on the simulator, and on a real driver that is preloaded in its place. Only the
 * tests of other driver versions and of a second GPU are skipped there. */
#ifndef TESTS_PLUGINS_CUDA_FIXTURE_H
#define TESTS_PLUGINS_CUDA_FIXTURE_H

#include "fake-cuda/fake_cuda.h"
#include "kernels.h"
#include "spy.h"
#include "support/support.h"

#define assert_cu(call) assert_int_equal((call), CUDA_SUCCESS)

/* Starts with the simulator's defaults. Ends by checking that nothing is left alive, and that the thread has no
 * context and its default capture mode. */
#define cuda_test(function) cmocka_unit_test_setup_teardown(function, start_driver, check_driver_is_clean)

int start_driver(void **state);
int check_driver_is_clean(void **state);

/* True if the functions of fake_cuda.h are there. */
bool has_controls(void);

int gpu_count(void);
int gpu_attribute(CUdevice_attribute attribute);

/* "cuda:1" or, on a machine with one GPU, "cuda:0" again. */
const char *second_gpu(void);

/* Skip the test unless these hold. */
void need_controls(void);
void need_two_gpus(void);

/* Starts the simulator over with one setting changed. */
#define simulate(field, value)                                                                                         \
    do {                                                                                                               \
        need_controls();                                                                                               \
        fake_cuda_settings changed = fake_cuda_defaults();                                                             \
        changed.field = (value);                                                                                       \
        fake_cuda_configure(&changed);                                                                                 \
    } while (0)

/* An environment whose driver calls go through the spy. */
devbuf_env *make_spied_env(void);

/* Opens a device in a spied environment of its own, which ends with the device. */
devbuf_device *open_cuda(const char *spec);

/* Between these two the GPU's primary context is current, so that the test can call the driver as a runtime does. */
CUcontext enter_runtime(int ordinal);
void leave_runtime(int ordinal);

CUstream make_stream(unsigned flags);
CUstream stream_of(devbuf_queue *queue);
CUdeviceptr address_of(const devbuf_buffer *buffer);

devbuf_status wrap(devbuf_device *device, CUdeviceptr address, uint64_t size, devbuf_buffer **out);

devbuf_pool *make_pool(devbuf_device *device, uint32_t flags);
devbuf_buffer *take_block(devbuf_pool *pool, uint64_t size, devbuf_queue *queue);
devbuf_pool_stats stats_of(devbuf_pool *pool);

/* These two poll, and fail the test if PATIENCE_NS passes first. */
void await_no_pending_bytes(devbuf_pool *pool);
void await_call(const char *function);

devbuf_buffer *make_pinned(devbuf_device *device, uint64_t size, uint64_t seed);
void assert_all_bytes(devbuf_buffer *buffer, unsigned char value);

/* Ends a capture, which must still be valid, and gives its number of nodes. */
size_t end_capture(CUstream stream);

#endif
