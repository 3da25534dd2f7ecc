#include "checks.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int enter_scratch(void **state)
{
    (void)state;
    enter_scratch_folder();
    return 0;
}

int leave_scratch(void **state)
{
    (void)state;
    leave_scratch_folder();
    return 0;
}

devbuf_status try_open(const char *path)
{
    devbuf_weights *weights = (devbuf_weights *)&weights;
    devbuf_status status = devbuf_weights_open(path, &weights);
    assert_true((status == DEVBUF_OK) == (weights != NULL));
    devbuf_weights_release(weights);
    return status;
}

devbuf_weights *open_weights(const char *path)
{
    devbuf_weights *weights = NULL;
    assert_ok(devbuf_weights_open(path, &weights));
    return weights;
}

devbuf_device *open_test_device(void)
{
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, device_under_test());
    devbuf_env_release(env);
    return device;
}

devbuf_tensor_info tensor_of(devbuf_weights *weights, size_t index)
{
    devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
    assert_ok(devbuf_weights_get_tensor(weights, index, &tensor));
    return tensor;
}

void release_all(devbuf_buffer **buffers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        devbuf_buffer_release(buffers[i]);
}

void assert_model_holds(const char *path, const sample *tensors, size_t count)
{
    devbuf_weights *weights = open_weights(path);
    assert_int_equal(devbuf_weights_tensor_count(weights), count);
    devbuf_device *device = open_test_device();
    devbuf_buffer **buffers = calloc(count + 1, sizeof *buffers);
    assert_ok(devbuf_weights_load(weights, device, NULL, count, NULL, buffers));
    for (size_t i = 0; i < count; i++) {
        devbuf_tensor_info tensor = tensor_of(weights, i);
        size_t index = 0;
        assert_ok(devbuf_weights_find(weights, tensors[i].name, &index));
        assert_int_equal(index, i);
        assert_string_equal(tensor.name, tensors[i].name);
        assert_string_equal(tensor.dtype, tensors[i].dtype);
        assert_int_equal(tensor.rank, tensors[i].rank);
        assert_memory_equal(tensor.shape, tensors[i].shape, tensor.rank * sizeof(uint64_t));
        assert_int_equal(tensor.bytes, tensors[i].bytes);
        assert_int_equal(devbuf_buffer_size(buffers[i]), tensors[i].bytes);
        assert_buffer_has_seed(buffers[i], tensors[i].seed);
    }
    release_all(buffers, count);
    free(buffers);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

void assert_every_cut_is_truncated(const char *path)
{
    struct stat about;
    assert_ok(try_open(path));
    assert_int_equal(stat(path, &about), 0);
    for (off_t size = about.st_size; size-- > 0;) {
        assert_int_equal(truncate(path, size), 0);
        assert_refused(path, DEVBUF_ERR_TRUNCATED, "truncated");
    }
}

int count_open_files(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    assert_true(folder && closedir(folder) == 0);
    return count;
}

void backdate(const char *path)
{
    const struct timespec times[2] = {{.tv_sec = 1000000000}, {.tv_sec = 1000000000}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}
