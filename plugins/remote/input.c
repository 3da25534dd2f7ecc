#include "input.h"

#include "support/units.h"

#define MAX_TIMEOUT_NS (86400 * DVB_SECOND)

devbuf_status remote_timeout_parse(const char *text, uint64_t *ns, remote_error *error)
{
    if (dvb_duration_parse(text, DVB_SECOND, ns) && *ns >= DVB_MILLISECOND && *ns <= MAX_TIMEOUT_NS)
        return DEVBUF_OK;
    return remote_error_set(error, DEVBUF_ERR_INVALID,
                            "\"%s\" is not a time from 1 ms to a day; write it as 10s or 500ms", text);
}
