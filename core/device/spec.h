/* A device's spec, BACKEND[:ADDRESS][?key=value&...], taken apart. */
#ifndef CORE_DEVICE_SPEC_H
#define CORE_DEVICE_SPEC_H

#include <devbuf/status.h>

enum { DVB_MAX_OPTIONS = 64 };

typedef struct dvb_spec {
    char *text; /* holds all the strings; free it */
    const char *backend, *address;
    size_t option_count;
    struct {
        const char *name, *value;
    } options[DVB_MAX_OPTIONS];
} dvb_spec;

/* `spec` starts zeroed, and has `text` to free even after a failure. */
devbuf_status dvb_spec_parse(dvb_spec *spec, const char *text);

/* Refuses an option that is neither in `own` nor one that every device takes. `own` is NULL, or ended by NULL. */
devbuf_status dvb_spec_check_options(const dvb_spec *spec, const char *const *own);

/* As devbuf_services describes them. */
devbuf_status dvb_spec_index(const dvb_spec *spec, uint32_t count, uint32_t *out);
const char *dvb_spec_option(const dvb_spec *spec, const char *name);
devbuf_status dvb_spec_size(const dvb_spec *spec, const char *name, uint64_t *value);
devbuf_status dvb_spec_switch(const dvb_spec *spec, const char *name, bool *value);

#endif
