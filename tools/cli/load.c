/* devbuf load: puts a model's tensors on a device, and lists them. */
#include "cli.h"
#include "crc32.h"
#include "metadata.h"
#include "progress_bar.h"
#include "support/math.h"
#include "support/units.h"

#include <devbuf/weights.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { READ_BACK_BYTES = 4 << 20, MAX_NAME_WIDTH = 64 };

typedef struct job {
    const char *file, *spec;
    bool checksum, list, direct, metadata, attach;
    cli_values names;

    devbuf_weights *weights;
    size_t count;
    size_t *indices;
    devbuf_buffer **buffers;
    uint32_t *checksums;
    uint64_t bytes;
    devbuf_device_info device;
    cli_progress_bar bar;
    double seconds;
} job;

static devbuf_tensor_info tensor_at(const job *load, size_t i)
{
    devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
    devbuf_weights_get_tensor(load->weights, load->indices[i], &tensor);
    return tensor;
}

static devbuf_status open_model(job *load)
{
    const uint64_t holder_timeout = 10 * DVB_SECOND;
    struct stat about;
    const bool is_socket = stat(load->file, &about) == 0 ? S_ISSOCK(about.st_mode)
                                                         : strncasecmp(load->file, "unix:", strlen("unix:")) == 0;
    return is_socket ? devbuf_weights_connect(load->file, holder_timeout, &load->weights)
                     : devbuf_weights_open(load->file, &load->weights);
}

static int select_tensors(job *load)
{
    if (open_model(load) != DEVBUF_OK)
        return cli_fail_last_error();
    /* This reads all the metadata, so that a fault in it shows before anything is loaded or printed. */
    const devbuf_status status =
        load->metadata ? devbuf_weights_get_key(load->weights, 0, &(const char *){0}) : DEVBUF_OK;
    if (status != DEVBUF_OK && status != DEVBUF_ERR_NOT_FOUND)
        return cli_fail_last_error();
    load->count = load->names.count ? load->names.count : devbuf_weights_tensor_count(load->weights);
    load->indices = calloc(load->count + 1, sizeof *load->indices);
    load->buffers = calloc(load->count + 1, sizeof *load->buffers);
    load->checksums = calloc(load->count + 1, sizeof *load->checksums);
    if (!load->indices || !load->buffers || !load->checksums) {
        load->count = 0;
        return cli_fail("out of host memory");
    }
    for (size_t i = 0; i < load->count; i++) {
        load->indices[i] = i;
        if (load->names.count &&
            devbuf_weights_find(load->weights, load->names.items[i], &load->indices[i]) != DEVBUF_OK)
            return cli_fail_last_error();
        load->bytes += tensor_at(load, i).bytes;
    }
    return CLI_OK;
}

static int load_tensors(job *load, const cli_common *common)
{
    devbuf_device *device = cli_open(common, load->spec);
    if (!device)
        return CLI_FAILED;
    load->device.struct_size = sizeof load->device;
    devbuf_weights_options options = {.struct_size = sizeof options,
                                      .on_progress = cli_progress_bar_show,
                                      .user = &load->bar,
                                      .file_flags = load->direct ? DEVBUF_FILE_DIRECT : 0};
    devbuf_status status = devbuf_device_get_info(device, &load->device);
    load->bar = cli_progress_bar_start();
    if (status == DEVBUF_OK && load->attach)
        status = devbuf_weights_attach(load->weights, device, load->indices, load->count, load->buffers);
    else if (status == DEVBUF_OK)
        status = devbuf_weights_load(load->weights, device, load->indices, load->count, &options, load->buffers);
    load->seconds = cli_seconds() - load->bar.started;
    cli_progress(NULL);
    int result = status == DEVBUF_OK ? CLI_OK : cli_fail_last_error();
    devbuf_device_release(device);
    return result;
}

static int checksum_tensors(job *load)
{
    unsigned char *chunk = malloc(READ_BACK_BYTES);
    if (!chunk)
        return cli_fail("out of host memory");
    devbuf_status status = DEVBUF_OK;
    uint64_t done = 0;
    load->bar = cli_progress_bar_start();
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++) {
        uint64_t size = devbuf_buffer_size(load->buffers[i]);
        for (uint64_t offset = 0; offset < size && status == DEVBUF_OK; offset += READ_BACK_BYTES) {
            size_t amount = (size_t)dvb_min(size - offset, READ_BACK_BYTES);
            status = devbuf_buffer_read(chunk, load->buffers[i], offset, amount);
            load->checksums[i] = cli_crc32(load->checksums[i], chunk, amount);
            cli_progress_bar_show(&load->bar, done += amount, load->bytes);
        }
    }
    free(chunk);
    cli_progress(NULL);
    return status == DEVBUF_OK ? CLI_OK : cli_fail_last_error();
}

static void print_table(const job *load)
{
    if (load->metadata)
        cli_print_metadata(load->weights);
    size_t width = 0;
    for (size_t i = 0; i < load->count; i++) {
        size_t name_width = cli_text_width(tensor_at(load, i).name);
        if (name_width > width && name_width <= MAX_NAME_WIDTH)
            width = name_width;
    }
    for (size_t i = 0; i < load->count; i++) {
        devbuf_tensor_info tensor = tensor_at(load, i);
        cli_print_text(stdout, tensor.name, width);
        printf("  %-8s %10s  ", tensor.dtype, devbuf_size_format(tensor.bytes).text);
        if (load->checksum)
            printf("%08" PRIx32 "  ", load->checksums[i]);
        putchar('[');
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            printf("%s%" PRId64, axis ? ", " : "", tensor.shape[axis]);
        puts("]");
    }
    printf("%zu tensor%s, %s", load->count, load->count == 1 ? "" : "s", devbuf_size_format(load->bytes).text);
    if (!load->list) {
        fputs(load->attach ? ", attached to " : ", loaded onto ", stdout);
        cli_print_text(stdout, load->device.spec, 0);
        printf(" in %.3f s (%s/s)", load->seconds, devbuf_size_format(cli_per_second(load->bytes, load->seconds)).text);
    }
    putchar('\n');
}

static json_t *tensor_as_json(const job *load, size_t i)
{
    devbuf_tensor_info tensor = tensor_at(load, i);
    json_t *shape = json_array();
    for (uint32_t axis = 0; axis < tensor.rank; axis++)
        json_array_append_new(shape, json_integer(tensor.shape[axis]));
    return json_pack("{so ss so so so*}", "name", cli_json_text(tensor.name), "dtype", tensor.dtype, "shape", shape,
                     "bytes", cli_json_u64(tensor.bytes), "crc32",
                     load->checksum ? json_integer(load->checksums[i]) : NULL);
}

/* Prints the members of an object without its braces, and releases it. */
static bool print_members(json_t *object)
{
    bool printed = object && json_dumpf(object, stdout, JSON_ENSURE_ASCII | JSON_EMBED) == 0;
    json_decref(object);
    return printed;
}

/* Prints one tensor at a time, because Jansson's tree of a whole model would take a kilobyte for each. */
static int print_json(const job *load)
{
    putchar('{');
    bool printed =
        print_members(json_pack("{so so}", "file", cli_json_text(load->file), "bytes", cli_json_u64(load->bytes)));
    if (!load->list) {
        printf(", ");
        printed &=
            print_members(json_pack("{so sf so}", "device", cli_json_text(load->device.spec), "seconds", load->seconds,
                                    "bytes_per_second", cli_json_u64(cli_per_second(load->bytes, load->seconds))));
    }
    if (load->metadata) {
        printf(", \"metadata\": ");
        printed &= cli_print_metadata_json(load->weights);
    }
    printf(", \"tensors\": [");
    for (size_t i = 0; i < load->count && printed; i++) {
        printf("%s{", i ? ", " : "");
        printed = print_members(tensor_as_json(load, i));
        putchar('}');
    }
    puts("]}");
    return printed || ferror(stdout) ? cli_flush() : cli_fail("out of memory for the JSON result");
}

int cli_load(int argc, char **argv)
{
    job load = {0};
    const cli_option options[] = {
        {.name = "device", .value_name = "SPEC", .help = "where to load, as cuda:0 (auto)", .text = &load.spec},
        {.name = "checksum",
         .help = "read each tensor back from the device and show its CRC-32",
         .flag = &load.checksum},
        {.name = "tensor", .value_name = "NAME", .help = "only this tensor; may be repeated", .values = &load.names},
        {.name = "list", .help = "check the files and list the tensors, but load nothing", .flag = &load.list},
        {.name = "metadata",
         .help = "also show the model's metadata; alone, it implies --list",
         .flag = &load.metadata},
        {.name = "attach", .help = "copy nothing: use a holder's memory, or map the files", .flag = &load.attach},
        {.name = "direct", .help = "read past the page cache whatever it does not hold already", .flag = &load.direct},
        {0},
    };
    const cli_syntax syntax = {
        .about = "Loads a model onto a device, and shows its tensors and the throughput. FILE is a safetensors file,\n"
                 "the index of a sharded one, a GGUF file, any part of a split one, a model's folder, or the\n"
                 "socket of a `devbuf hold`.",
        .operand_name = "FILE",
        .operand = &load.file,
        .options = options,
    };
    cli_common common = cli_parse(argc, argv, &syntax);
    const bool asks_to_load = load.spec || load.checksum || load.direct;
    load.list |= load.metadata && !asks_to_load;
    if (load.list && asks_to_load)
        return cli_usage_error(argv[0],
                               "--list loads nothing, so it takes neither --device nor --checksum nor --direct");

    if (load.attach && (load.list || load.direct))
        return cli_usage_error(argv[0], "--attach cannot go with --list or --direct");

    int result = select_tensors(&load);
    if (result == CLI_OK && !load.list)
        result = load_tensors(&load, &common);
    if (result == CLI_OK && load.checksum)
        result = checksum_tensors(&load);
    if (result == CLI_OK && common.json)
        result = print_json(&load);
    else if (result == CLI_OK)
        print_table(&load);

    for (size_t i = 0; i < load.count; i++)
        devbuf_buffer_release(load.buffers[i]);
    free(load.buffers);
    free(load.checksums);
    free(load.indices);
    devbuf_weights_release(load.weights);
    return result;
}
