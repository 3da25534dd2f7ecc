#include "options.h"

#include "support/units.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_LATENCY_NS (3600 * DVB_SECOND)

const char *const cpu_option_names[] = {"strict",     "capacity",  "latency",    "bandwidth",
                                        "fail_alloc", "fail_copy", "lose_after", NULL};

static devbuf_status read_count(const devbuf_device *handle, const char *name, uint64_t *out)
{
    const char *text = devbuf_services_of(handle)->option(handle, name);
    dvb_quantity count;
    if (!text || (dvb_quantity_split(text, &count) && !count.fraction_digits && !count.unit_length &&
                  dvb_quantity_scale(&count, 1, out)))
        return DEVBUF_OK;
    return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the option %s is a whole number, not \"%s\"", name, text);
}

static devbuf_status read_latency(const devbuf_device *handle, uint64_t *out)
{
    const char *text = devbuf_services_of(handle)->option(handle, "latency");
    if (!text || (dvb_duration_parse(text, 0, out) && *out <= MAX_LATENCY_NS))
        return DEVBUF_OK;
    return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                               "the option latency is a number of ns, us, ms or s, up to an hour, not \"%s\"", text);
}

/* If `text` ends with `suffix` in any letter case, perhaps followed by blanks, removes both. */
static bool remove_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    while (length > 0 && isblank((unsigned char)text[length - 1]))
        length--;
    if (length < strlen(suffix) || strncasecmp(text + length - strlen(suffix), suffix, strlen(suffix)) != 0)
        return false;
    text[length - strlen(suffix)] = '\0';
    return true;
}

typedef enum rate_unit { RATE_BYTES, RATE_BITS, RATE_UNCLEAR } rate_unit;

/* Rewrites a rate such as "80 Mbit/s" as the size "80 Mb", and tells what that counts. Links are quoted in bits, and a
 * lower-case b means bits. But "gb/s" comes from someone who types all in lower case, and may mean either. */
static rate_unit rewrite_rate_as_size(char *text)
{
    const bool has_ps = remove_suffix(text, "ps");
    if (!has_ps && !remove_suffix(text, "/s"))
        remove_suffix(text, "/sec");
    const bool has_bit = remove_suffix(text, "its") || remove_suffix(text, "it");
    remove_suffix(text, "");
    const char *unit = text + strspn(text, "0123456789. \t");
    const size_t length = strlen(unit);
    const int last = length ? unit[length - 1] : 0;
    if ((has_ps || has_bit) && last != 'b' && last != 'B')
        *text = '\0'; /* no rate, so leave no size */
    if (has_bit || (has_ps && last == 'b'))
        return RATE_BITS;
    if (last != 'b')
        return RATE_BYTES;
    return strchr("mgt", *unit) || strcmp(unit, "kib") == 0 ? RATE_UNCLEAR : RATE_BITS;
}

static devbuf_status read_bandwidth(const devbuf_device *handle, uint64_t *out)
{
    const devbuf_services *services = devbuf_services_of(handle);
    const char *text = services->option(handle, "bandwidth");
    if (!text)
        return DEVBUF_OK;
    char size[128];
    const bool fits = snprintf(size, sizeof size, "%s", text) < (int)sizeof size;
    const rate_unit unit = rewrite_rate_as_size(size);
    /* Less than a byte would round to 0, which means no limit. */
    if (!fits || services->size_parse(size, out) != DEVBUF_OK || (unit == RATE_BITS && *out > 0 && *out < 8))
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                                   "the option bandwidth is bytes or bits a second, as in 1GB/s or 8Gbit/s, not \"%s\"",
                                   text);
    if (unit == RATE_BITS)
        *out /= 8;
    if (unit == RATE_UNCLEAR)
        devbuf_backend_log(services->env(handle), DEVBUF_LOG_WARNING,
                           "cpu: bandwidth=%s is read as bytes a second; write B for bytes, or bit for bits", text);
    return DEVBUF_OK;
}

devbuf_status cpu_options_read(const devbuf_device *handle, cpu_options *out)
{
    const devbuf_services *services = devbuf_services_of(handle);
    devbuf_status status = services->option_switch(handle, "strict", &out->is_strict);
    if (status == DEVBUF_OK)
        status = services->option_size(handle, "capacity", &out->capacity);
    if (status == DEVBUF_OK)
        status = read_latency(handle, &out->latency_ns);
    if (status == DEVBUF_OK)
        status = read_bandwidth(handle, &out->bytes_per_second);
    if (status == DEVBUF_OK)
        status = read_count(handle, "fail_alloc", &out->fail_alloc);
    if (status == DEVBUF_OK)
        status = read_count(handle, "fail_copy", &out->fail_copy);
    if (status == DEVBUF_OK)
        status = read_count(handle, "lose_after", &out->lose_after);
    return status;
}
