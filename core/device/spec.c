#include "device/spec.h"

#include "base/names.h"
#include "base/status.h"

#include <ctype.h>
#include <devbuf/size.h>
#include <stdlib.h>
#include <strings.h>

/* Ends `text` at the first separator, and gives what follows, or NULL. */
static char *split(char *text, char separator)
{
    char *at = strchr(text, separator);
    if (!at)
        return NULL;
    *at = '\0';
    return at + 1;
}

static bool percent_decode(char *text)
{
    char *out = text;
    for (; *text; text++) {
        char byte = *text;
        if (byte == '%') {
            if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
                return false;
            byte = (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        if (!byte)
            return false;
        *out++ = byte;
    }
    *out = '\0';
    return true;
}

static devbuf_status add_option(dvb_spec *spec, char *name)
{
    char *value = split(name, '=');
    if (!value)
        return dvb_fail(DEVBUF_ERR_INVALID, "the option \"%.100s\" has no value; write key=value", name);
    if (!percent_decode(value))
        return dvb_fail(DEVBUF_ERR_INVALID, "the option \"%.100s\" has a bad %% escape; write %%25 for a %%", name);
    if (dvb_spec_option(spec, name))
        return dvb_fail(DEVBUF_ERR_INVALID, "the option \"%.100s\" is given twice", name);
    if (spec->option_count == DVB_MAX_OPTIONS)
        return dvb_fail(DEVBUF_ERR_INVALID, "a spec has at most %d options", DVB_MAX_OPTIONS);
    spec->options[spec->option_count].name = name;
    spec->options[spec->option_count++].value = value;
    return DEVBUF_OK;
}

devbuf_status dvb_spec_parse(dvb_spec *spec, const char *text)
{
    spec->text = strdup(text);
    if (!spec->text)
        return dvb_fail_memory("a spec");
    char *options = split(spec->text, '?');
    const char *address = split(spec->text, ':');
    spec->backend = spec->text;
    spec->address = address ? address : "";

    devbuf_status status = DEVBUF_OK;
    while (options && status == DEVBUF_OK) {
        char *option = options;
        options = split(option, '&');
        if (*option)
            status = add_option(spec, option);
    }
    return status;
}

/* Also adds each name of the list to `known`. */
static bool is_listed(const char *const *list, const char *name, dvb_names *known)
{
    bool found = false;
    for (; list && *list; list++) {
        dvb_names_add(known, *list);
        found |= strcmp(*list, name) == 0;
    }
    return found;
}

devbuf_status dvb_spec_check_options(const dvb_spec *spec, const char *const *own)
{
    static const char *const common[] = {"put_threshold", "get_threshold", "zero_copy", NULL};
    for (size_t i = 0; i < spec->option_count; i++) {
        const char *name = spec->options[i].name;
        dvb_names known = {""};
        if (!is_listed(own, name, &known) && !is_listed(common, name, &known))
            return dvb_fail(DEVBUF_ERR_INVALID, "no option \"%.100s\"; the options are: %s", name, known.text);
    }
    return DEVBUF_OK;
}

devbuf_status dvb_spec_index(const dvb_spec *spec, uint32_t count, uint32_t *out)
{
    const char *address = spec->address;
    if (address[strspn(address, "0123456789")])
        return dvb_fail(DEVBUF_ERR_NOT_FOUND, "no device \"%.100s\": the address is a device's number, as in %s:0",
                        address, spec->backend);
    const unsigned long long index = strtoull(address, NULL, 10);
    if (index >= count)
        return dvb_fail(DEVBUF_ERR_NOT_FOUND, "no device %s: %s has %u, numbered from 0", *address ? address : "0",
                        spec->backend, count);
    *out = (uint32_t)index;
    return DEVBUF_OK;
}

const char *dvb_spec_option(const dvb_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->option_count; i++)
        if (strcmp(spec->options[i].name, name) == 0)
            return spec->options[i].value;
    return NULL;
}

devbuf_status dvb_spec_size(const dvb_spec *spec, const char *name, uint64_t *value)
{
    const char *text = dvb_spec_option(spec, name);
    const devbuf_status status = text ? devbuf_size_parse(text, value) : DEVBUF_OK;
    return status == DEVBUF_OK ? DEVBUF_OK : dvb_fail_context(status, "the option %s", name);
}

devbuf_status dvb_spec_switch(const dvb_spec *spec, const char *name, bool *value)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    const char *text = dvb_spec_option(spec, name);
    if (!text)
        return DEVBUF_OK;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return DEVBUF_OK;
        }
    }
    return dvb_fail(DEVBUF_ERR_INVALID, "the option %s is on or off, not \"%.100s\"", name, text);
}
