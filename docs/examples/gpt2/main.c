/* A greedy decoder for GPT-2, with OpenCL kernels on devbuf's memory and queues. README.md is the guide to it. */
#include "decoder.h"
#include "options.h"
#include "util.h"

#include <devbuf/devbuf.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enqueueing ahead keeps the device busy. The limit bounds the work that is wasted after the end of the text. */
enum { MAX_STEPS_AHEAD = 4 };

typedef struct token_printer {
    uint32_t token; /* the output queue downloads each token to here */
    int64_t eos_token;
    const char *separator;
    atomic_bool has_ended;
} token_printer;

/* Runs on the output queue's thread, after the token's download has finished. */
static devbuf_status print_token(void *user, devbuf_status so_far)
{
    token_printer *printer = user;
    if (so_far != DEVBUF_OK || printer->has_ended)
        return so_far;
    if (printf("%s%u", printer->separator, printer->token) < 0 || fflush(stdout) != 0)
        return devbuf_fail(DEVBUF_ERR_IO, "cannot print a token: %s", strerror(errno));
    printer->separator = " ";
    printer->has_ended = printer->token == printer->eos_token;
    return DEVBUF_OK;
}

/* Tokens are downloaded and printed on a second queue, so the decoder's queue never waits for the terminal. */
static void generate(gpt2_decoder *decoder, devbuf_device *device, uint32_t count)
{
    devbuf_queue *output;
    devbuf_queue_options named = DEVBUF_INIT(devbuf_queue_options);
    named.name = "print tokens";
    must(devbuf_queue_create(device, &named, &output));
    token_printer printer = {.eos_token = decoder->model->config.eos_token, .separator = ""};
    devbuf_request printed[MAX_STEPS_AHEAD] = {0}; /* a zeroed request is already done */

    for (uint32_t step = 0; step < count && !printer.has_ended; step++) {
        devbuf_request *slot = &printed[step % MAX_STEPS_AHEAD];
        must(devbuf_request_wait(*slot, DEVBUF_FOREVER));

        const uint64_t offset = decoder->length * sizeof printer.token;
        must(devbuf_queue_after(output, decoder_step(decoder)));
        must(devbuf_queue_read(output, &printer.token, decoder->tokens, offset, sizeof printer.token, NULL));

        /* devbuf_queue_call would be wrong here: it runs once the read is launched, which may be before it is done. */
        must(devbuf_queue_call_host(output, print_token, &printer, slot));
    }
    must(devbuf_queue_finish(output, DEVBUF_FOREVER));
    devbuf_queue_release(output);
    putchar('\n');
}

int main(int argc, char **argv)
{
    const gpt2_options options = options_parse(argc, argv);
    const gpt2_config config = config_read(options.source.folder);
    options_check(&options, &config);

    devbuf_env *env;
    devbuf_device *device;
    must(devbuf_env_create(NULL, &env));
    must(devbuf_env_load_plugins(env, NULL));
    must(devbuf_device_open(env, options.device, &device));

    gpt2_kernels *kernels = kernels_build(device, &config);
    gpt2_model model = model_load(&options.source, &config, device);
    gpt2_decoder decoder = decoder_create(&model, kernels, options.prompt, options.prompt_length,
                                          options.prompt_length + options.new_tokens);
    generate(&decoder, device, options.new_tokens);

    decoder_release(&decoder);
    model_release(&model);
    kernels_release(kernels);
    devbuf_device_release(device);
    devbuf_env_release(env);
    free(options.prompt);
    return EXIT_SUCCESS;
}
