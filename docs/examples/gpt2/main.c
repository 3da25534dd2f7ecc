/* A greedy decoder for GPT-2, with OpenCL kernels on devbuf's memory and queues. README.md is the guide to it. */
#include "decoder.h"
#include "options.h"
#include "util.h"

#include <devbuf/devbuf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Tokens are downloaded on a second queue, which waits for each step of the decoder's. */
static void generate(gpt2_decoder *decoder, devbuf_device *device, uint32_t count)
{
    devbuf_queue *output;
    must(devbuf_queue_create(device, NULL, &output));
    for (uint32_t step = 0; step < count; step++) {
        uint32_t token;
        const uint64_t offset = decoder->length * sizeof token;
        must(devbuf_queue_after(output, decoder_step(decoder)));
        must(devbuf_queue_read(output, &token, decoder->tokens, offset, sizeof token, NULL));
        must(devbuf_queue_finish(output, DEVBUF_FOREVER));
        if (printf("%s%u", step ? " " : "", token) < 0 || fflush(stdout) != 0)
            die("cannot print a token: %s", strerror(errno));
        if (token == decoder->model->config.eos_token)
            break;
    }
    devbuf_queue_release(output);
    putchar('\n');
}

int main(int argc, char **argv)
{
    const gpt2_options options = options_parse(argc, argv);
    const gpt2_config config = config_read(options.folder);
    options_check(&options, &config);

    devbuf_env *env;
    devbuf_device *device;
    must(devbuf_env_create(NULL, &env));
    must(devbuf_env_load_plugins(env, NULL));
    must(devbuf_device_open(env, options.device, &device));

    gpt2_kernels *kernels = kernels_build(device, &config);
    gpt2_model model = model_load(options.folder, &config, device);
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
