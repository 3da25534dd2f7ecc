#include "network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int32_t activations[BATCHES][WIDTH * BATCH];

void check(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    fprintf(stderr, "%s\n", devbuf_last_error());
    exit(1);
}

static devbuf_buffer *new_batch(devbuf_device *device)
{
    devbuf_buffer *buffer = NULL;
    check(devbuf_buffer_alloc(device, BATCH_BYTES, NULL, &buffer));
    return buffer;
}

static devbuf_buffer *input_batch(devbuf_device *device, int batch)
{
    int32_t values[WIDTH * BATCH];
    for (int i = 0; i < WIDTH * BATCH; i++)
        values[i] = (i * i + 31 * batch) % 251;
    devbuf_buffer *buffer = new_batch(device);
    check(devbuf_buffer_write(buffer, 0, values, BATCH_BYTES));
    return buffer;
}

/* Each send is deferred until its batch's kernel has finished, so this thread waits only at the end. */
static void run_first_half(devbuf_comm *comm, devbuf_device *device, devbuf_queue *queue)
{
    layer *first = layer_create(device, 0);
    devbuf_message *sends[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        devbuf_buffer *input = input_batch(device, batch), *hidden = new_batch(device);
        devbuf_send_options options = DEVBUF_INIT(devbuf_send_options);
        options.after = layer_enqueue(first, queue, hidden, input);
        check(devbuf_comm_start_send(comm, 1, batch, hidden, 0, BATCH_BYTES, &options, &sends[batch]));
        devbuf_buffer_release(input);
        devbuf_buffer_release(hidden);
    }
    for (int batch = 0; batch < BATCHES; batch++) {
        check(devbuf_message_wait(sends[batch], DEVBUF_FOREVER, NULL));
        devbuf_message_release(sends[batch]);
    }
    layer_destroy(first);
}

static void enqueue_last_layer(layer *last, devbuf_queue *queue, int32_t *result, devbuf_buffer *hidden)
{
    devbuf_buffer *output = new_batch(devbuf_queue_device(queue));
    layer_enqueue(last, queue, output, hidden);
    check(devbuf_queue_read(queue, result, output, 0, BATCH_BYTES, NULL));
    devbuf_buffer_release(output);
}

/* The queue waits for each receive before it runs the layer, so this thread too waits only at the end. */
static void run_second_half(devbuf_comm *comm, devbuf_device *device, devbuf_queue *queue, activations results)
{
    layer *second = layer_create(device, 1);
    for (int batch = 0; batch < BATCHES; batch++) {
        devbuf_buffer *hidden = new_batch(device);
        devbuf_message *receive = NULL;
        check(devbuf_comm_start_receive(comm, hidden, 0, BATCH_BYTES, 0, batch, &receive));
        check(devbuf_queue_after(queue, devbuf_message_request(receive)));
        enqueue_last_layer(second, queue, results[batch], hidden);
        devbuf_message_release(receive);
        devbuf_buffer_release(hidden);
    }
    check(devbuf_queue_finish(queue, DEVBUF_FOREVER));
    layer_destroy(second);
}

static void run_whole(devbuf_device *device, devbuf_queue *queue, activations results)
{
    layer *first = layer_create(device, 0), *second = layer_create(device, 1);
    for (int batch = 0; batch < BATCHES; batch++) {
        devbuf_buffer *input = input_batch(device, batch), *hidden = new_batch(device);
        layer_enqueue(first, queue, hidden, input);
        enqueue_last_layer(second, queue, results[batch], hidden);
        devbuf_buffer_release(input);
        devbuf_buffer_release(hidden);
    }
    check(devbuf_queue_finish(queue, DEVBUF_FOREVER));
    layer_destroy(first);
    layer_destroy(second);
}

static bool compare_with_one_device(devbuf_comm *comm, devbuf_device *device, devbuf_queue *queue)
{
    activations split = {{0}}, whole = {{0}};
    run_second_half(comm, device, queue, split);
    run_whole(device, queue, whole);
    int active = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < WIDTH * BATCH; i++)
            active += split[batch][i] != 0;
    }
    bool same = memcmp(split, whole, sizeof split) == 0;
    printf("%d of %d outputs are active; the split network %s the single device\n", active, BATCHES * WIDTH * BATCH,
           same ? "matches" : "DIFFERS FROM");
    return same && active > 0;
}

bool run_rank(devbuf_env *env, devbuf_comm *comm)
{
    bool is_first = devbuf_comm_rank(comm) == 0, good = true;
    devbuf_device *device = NULL;
    devbuf_queue *queue = NULL;
    check(devbuf_device_open(env, is_first ? "opencl" : "cpu?strict=on", &device));
    check(devbuf_queue_create(device, NULL, &queue));
    if (is_first)
        run_first_half(comm, device, queue);
    else
        good = compare_with_one_device(comm, device, queue);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    return good;
}
