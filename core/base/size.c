#include "base/status.h"
#include "support/units.h"

#include <devbuf/size.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* The bytes in one of `unit`, or 0 if there is no such unit. */
static uint64_t unit_bytes(const char *unit, size_t length)
{
    static const char prefixes[] = "kKmMgGtT";
    if (length == 0 || (length == 1 && (*unit == 'b' || *unit == 'B')))
        return 1;
    const char *prefix = strchr(prefixes, *unit);
    bool decimal = length == 2 && strncasecmp(unit + 1, "b", 1) == 0;
    bool binary = length <= 3 && strncasecmp(unit + 1, "ib", length - 1) == 0;
    if (!prefix || !(decimal || binary))
        return 0;
    uint64_t bytes = 1;
    for (ptrdiff_t power = (prefix - prefixes) / 2; power >= 0; power--)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

devbuf_status devbuf_size_parse(const char *text, uint64_t *out)
{
    if (!text || !out)
        return dvb_fail_null("the text or the output");
    dvb_quantity quantity;
    const uint64_t unit = dvb_quantity_split(text, &quantity) ? unit_bytes(quantity.unit, quantity.unit_length) : 0;
    /* "1.024" with no unit may be someone's thousands separator, so it is refused rather than read as 1. */
    if (!unit || (unit == 1 && quantity.fraction_digits))
        return dvb_fail(DEVBUF_ERR_INVALID, "\"%s\" is not a size; write it as 4096, 64k or 1.5GiB", text);
    if (!dvb_quantity_scale(&quantity, unit, out))
        return dvb_fail(DEVBUF_ERR_INVALID, "\"%s\" does not fit in 64 bits", text);
    return DEVBUF_OK;
}

devbuf_size_text devbuf_size_format(uint64_t bytes)
{
    devbuf_size_text size;
    if (bytes < 1024) {
        snprintf(size.text, sizeof size.text, "%u B", (unsigned)bytes);
        return size;
    }
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;
    for (; amount >= 1023.95; prefix++)
        amount /= 1024;
    /* Whole tenths, because %f would follow the locale. */
    unsigned short tenths = (unsigned short)(amount * 10 + 0.5); /* NOLINT(bugprone-incorrect-roundings): positive */
    snprintf(size.text, sizeof size.text, "%d.%d %ciB", tenths / 10, tenths % 10, *prefix);
    return size;
}
