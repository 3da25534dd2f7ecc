#include "device/auto.h"

#include "device/spec.h"
#include "registry/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char AUTO[] = "auto";

typedef struct candidate {
    const char *backend;
    uint32_t index;
    unsigned rank; /* lower is better */
} candidate;

/* The best candidate is first. Those of equal rank keep the order of their backends and indices. */
typedef struct ranking {
    candidate *items;
    size_t count;
} ranking;

bool dvb_spec_is_auto(devbuf_env *env, const char *spec)
{
    return strcspn(spec, ":?") == strlen(AUTO) && strncasecmp(spec, AUTO, strlen(AUTO)) == 0 &&
           !dvb_backend_find(env, AUTO);
}

static unsigned rank_of_type(uint32_t type)
{
    switch (type) {
    case DEVBUF_DEVICE_DISCRETE:
        return 0;
    case DEVBUF_DEVICE_INTEGRATED:
        return 1;
    case DEVBUF_DEVICE_CPU:
        return 2;
    default:
        return 3;
    }
}

/* A vendor's own API gives addresses, and a portable one gives opaque handles. So within a type, preferring addresses
 * puts CUDA before OpenCL and Vulkan, and plain host memory before a software driver. */
static unsigned rank_of(const devbuf_device_info *info)
{
    return 2 * rank_of_type(info->type) + (info->abilities & DEVBUF_CAN_ADDRESS ? 0 : 1);
}

static devbuf_status insert(ranking *list, candidate added)
{
    candidate *items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return dvb_fail_memory("the list of devices");
    list->items = items;
    size_t position = list->count++;
    for (; position > 0 && items[position - 1].rank > added.rank; position--)
        items[position] = items[position - 1];
    items[position] = added;
    return DEVBUF_OK;
}

/* Logs the last error as the reason for not choosing a device. */
static void pass_over(devbuf_env *env, devbuf_log_level level)
{
    devbuf_backend_log(env, level, "auto passes over a device: %s", devbuf_last_error());
}

/* A missing driver is normal, and a broken one must not hide the other backends, so neither is an error here. */
static devbuf_status rank_backend(devbuf_env *env, const char *backend, ranking *list)
{
    uint32_t count = 0;
    devbuf_status status = devbuf_device_count(env, backend, &count);
    if (status != DEVBUF_OK)
        pass_over(env, status == DEVBUF_ERR_UNAVAILABLE ? DEVBUF_LOG_INFO : DEVBUF_LOG_WARNING);
    status = DEVBUF_OK;
    for (uint32_t index = 0; status == DEVBUF_OK && index < count; index++) {
        devbuf_device_info info = {.struct_size = sizeof info};
        if (devbuf_device_describe(env, backend, index, &info) == DEVBUF_OK)
            status = insert(list, (candidate){.backend = backend, .index = index, .rank = rank_of(&info)});
        else
            pass_over(env, DEVBUF_LOG_WARNING);
    }
    return status;
}

static devbuf_status rank_devices(devbuf_env *env, ranking *list)
{
    devbuf_status status = DEVBUF_OK;
    devbuf_backend_info backend = {.struct_size = sizeof backend};
    for (size_t i = 0; status == DEVBUF_OK && devbuf_env_get_backend(env, i, &backend) == DEVBUF_OK; i++)
        status = rank_backend(env, backend.name, list);
    if (status == DEVBUF_OK && list->count == 0)
        return dvb_fail(DEVBUF_ERR_NOT_FOUND, "%s",
                        devbuf_env_backend_count(env) ? "no installed backend lists a device"
                                                      : "no backend is installed (devbuf_env_load_plugins loads them)");
    return status;
}

/* A backend's own option is refused, since the spec would then work on some machines only. */
static devbuf_status check_spec(const char *text)
{
    dvb_spec spec = {0};
    devbuf_status status = dvb_spec_parse(&spec, text);
    if (status == DEVBUF_OK && *spec.address)
        status = dvb_fail(DEVBUF_ERR_INVALID, "it takes no address; to pick a device, name its backend, as in cuda:1");
    if (status == DEVBUF_OK)
        status = dvb_spec_check_options(&spec, NULL);
    free(spec.text);
    return status;
}

static devbuf_status open_candidate(devbuf_env *env, candidate chosen, const char *options, devbuf_device **out)
{
    const size_t size = DVB_NAME_SIZE + sizeof ":4294967295" + strlen(options);
    char *spec = malloc(size);
    if (!spec)
        return dvb_fail_memory("a spec");
    snprintf(spec, size, "%s:%u%s", chosen.backend, chosen.index, options);
    const devbuf_status status = devbuf_device_open(env, spec, out);
    free(spec);
    return status;
}

/* If no device opens, this reports why the best one did not. */
static devbuf_status open_best(devbuf_env *env, const ranking *list, const char *options, devbuf_device **out)
{
    dvb_error first = {0};
    for (size_t i = 0; i < list->count; i++) {
        const devbuf_status status = open_candidate(env, list->items[i], options, out);
        /* An option's bad value is the caller's mistake, and no reason to settle for a worse device. */
        if (status == DEVBUF_OK || (status == DEVBUF_ERR_INVALID && *options))
            return status;
        dvb_error_keep(&first, status);
        pass_over(env, DEVBUF_LOG_WARNING);
    }
    return dvb_error_raise(&first);
}

devbuf_status dvb_auto_open(devbuf_env *env, const char *spec, devbuf_device **out)
{
    ranking list = {0};
    devbuf_status status = check_spec(spec);
    if (status == DEVBUF_OK)
        status = rank_devices(env, &list);
    if (status == DEVBUF_OK)
        status = open_best(env, &list, spec + strcspn(spec, "?"), out);
    free(list.items);
    return status == DEVBUF_OK ? DEVBUF_OK : dvb_fail_context(status, "%s", AUTO);
}
