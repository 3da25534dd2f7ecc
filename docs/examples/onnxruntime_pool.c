/* Runs a BERT-style ONNX model twice, on ONNX Runtime's own memory and on a devbuf pool, and compares the outputs.
 * Usage: onnxruntime_pool MODEL.onnx, such as Xenova/all-MiniLM-L6-v2's. */
#include <devbuf/devbuf.h>
#include <devbuf/onnxruntime.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 4, TOKENS = 128, INPUTS = 3 };

static const OrtApi *ort;

static void require(bool holds, const char *otherwise)
{
    if (holds)
        return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static void check(devbuf_status status)
{
    require(status == DEVBUF_OK, devbuf_last_error());
}

static void check_ort(OrtStatus *status)
{
    require(!status, status ? ort->GetErrorMessage(status) : "");
}

static devbuf_pool *make_pool(void)
{
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_pool *pool = NULL;
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_device_open(env, "cpu", &device));
    check(devbuf_pool_create(device, NULL, &pool));
    devbuf_device_release(device);
    devbuf_env_release(env);
    return pool;
}

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = DEVBUF_INIT(devbuf_pool_stats);
    check(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

static OrtSession *open_session(OrtEnv *env, const char *model, bool pooled)
{
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check_ort(ort->CreateSessionOptions(&options));
    if (pooled)
        check_ort(ort->AddSessionConfigEntry(options, DEVBUF_ORT_SESSION_KEY, "1"));
    check_ort(ort->CreateSession(env, model, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static OrtValue *run(OrtSession *session, const OrtMemoryInfo *cpu)
{
    static const char *const input_names[INPUTS] = {"input_ids", "attention_mask", "token_type_ids"};
    static const char *const output_name = "last_hidden_state";
    static int64_t data[INPUTS][BATCH * TOKENS];
    for (int i = 0; i < BATCH * TOKENS; i++) {
        data[0][i] = 1000 + 37 * i;
        data[1][i] = 1;
    }

    OrtValue *inputs[INPUTS] = {0}, *output = NULL;
    for (int i = 0; i < INPUTS; i++)
        check_ort(ort->CreateTensorWithDataAsOrtValue(cpu, data[i], sizeof data[i], (int64_t[]){BATCH, TOKENS}, 2,
                                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &inputs[i]));
    check_ort(ort->Run(session, NULL, input_names, (const OrtValue *const *)inputs, INPUTS, &output_name, 1, &output));
    for (int i = 0; i < INPUTS; i++)
        ort->ReleaseValue(inputs[i]);
    return output;
}

static size_t bytes_of(OrtValue *value, void **data)
{
    OrtTensorTypeAndShapeInfo *shape = NULL;
    size_t elements = 0;
    check_ort(ort->GetTensorMutableData(value, data));
    check_ort(ort->GetTensorTypeAndShape(value, &shape));
    check_ort(ort->GetTensorShapeElementCount(shape, &elements));
    ort->ReleaseTensorTypeAndShapeInfo(shape);
    return elements * sizeof(float);
}

static void compare_sessions(OrtEnv *env, const char *model, const OrtMemoryInfo *cpu, devbuf_pool *pool)
{
    OrtSession *ordinary = open_session(env, model, false), *pooled = open_session(env, model, true);
    uint64_t weights = stats_of(pool).live_bytes;
    OrtValue *expected = run(ordinary, cpu);
    void *expected_data = NULL, *data = NULL;
    size_t size = bytes_of(expected, &expected_data);

    /* Later runs reuse the pool's blocks, and ONNX Runtime plans their memory differently. */
    for (int round = 0; round < 3; round++) {
        OrtValue *output = run(pooled, cpu);
        devbuf_buffer *block = NULL;
        require(bytes_of(output, &data) == size && memcmp(data, expected_data, size) == 0, "the outputs differ");
        check(devbuf_pool_find(pool, (uintptr_t)data, &block));
        ort->ReleaseValue(output);
    }
    uint64_t activations = stats_of(pool).peak_live_bytes - weights;
    require(activations > 2 * size, "the activations did not come from the pool");
    printf("identical outputs of %s; the pool held %s of weights and up to %s more\n", devbuf_size_format(size).text,
           devbuf_size_format(weights).text, devbuf_size_format(activations).text);

    ort->ReleaseValue(expected);
    ort->ReleaseSession(pooled);
    ort->ReleaseSession(ordinary);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: onnxruntime_pool MODEL.onnx");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env = NULL;
    OrtMemoryInfo *cpu = NULL;
    OrtAllocator *allocator = NULL;
    devbuf_pool *pool = make_pool();
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "devbuf", &env));
    check_ort(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    check(devbuf_ort_allocator_create(pool, cpu, &allocator));
    check_ort(ort->RegisterAllocator(env, allocator));

    compare_sessions(env, argv[1], cpu, pool);

    check_ort(ort->UnregisterAllocator(env, cpu));
    require(stats_of(pool).live_blocks == 0 && devbuf_ort_allocator_spills(allocator) == 0, "blocks leaked or spilled");
    devbuf_ort_allocator_destroy(allocator);
    devbuf_pool_release(pool);
    ort->ReleaseMemoryInfo(cpu);
    ort->ReleaseEnv(env);
    return 0;
}
