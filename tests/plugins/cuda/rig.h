/* What the CUDA tests share. They run on the simulator, and on a real driver that is preloaded in its place; there,
 * those that need the simulator's controls are skipped. */
#ifndef TESTS_PLUGINS_CUDA_RIG_H
#define TESTS_PLUGINS_CUDA_RIG_H

#include "fake-cuda/fake_cuda.h"
#include "support/support.h"

#define assert_cu(call) assert_int_equal((call), CUDA_SUCCESS)

/* Starts with the simulator's defaults. Ends by checking that nothing is left alive, and that the thread has no
 * context and its default capture mode. */
#define cuda_test(function) cmocka_unit_test_setup_teardown(function, start_driver, check_driver_is_clean)

int start_driver(void **state);
int check_driver_is_clean(void **state);

bool is_simulated(void);

/* Skip the test unless these hold. */
void need_simulator(void);
void need_two_gpus(void);

/* Starts the simulator over with one setting changed. */
#define simulate(field, value)                                                                                         \
    do {                                                                                                               \
        need_simulator();                                                                                              \
        fake_cuda_settings changed = fake_cuda_defaults();                                                             \
        changed.field = (value);                                                                                       \
        fake_cuda_configure(&changed);                                                                                 \
    } while (0)

/* A device that alone holds its environment. */
devbuf_device *open_cuda(const char *spec);

/* The test plays the runtime between these two, on the GPU's primary context. */
CUcontext enter_runtime(int ordinal);
void leave_runtime(int ordinal);

CUstream make_stream(unsigned flags);
CUstream stream_of(devbuf_queue *queue);
CUdeviceptr address_of(const devbuf_buffer *buffer);

devbuf_buffer *make_pinned(devbuf_device *device, uint64_t size, uint64_t seed);
void assert_all_bytes(devbuf_buffer *buffer, unsigned char value);

/* Ends a capture, which must still be valid, and gives its number of nodes. */
size_t end_capture(CUstream stream);

#endif
