#include "base/status.h"

#include <devbuf/size.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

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
    const char *next = text + strspn(text, " \t");
    bool has_digits = is_digit(*next), overflow = false;
    uint64_t bytes = 0;
    for (; is_digit(*next); next++)
        overflow |= __builtin_mul_overflow(bytes, 10, &bytes) || __builtin_add_overflow(bytes, *next - '0', &bytes);

    const char *fraction = next + (*next == '.');
    size_t fraction_digits = strspn(fraction, "0123456789");
    next = fraction + fraction_digits;
    next += strspn(next, " \t");
    size_t unit_length = strcspn(next, " \t");
    uint64_t unit = unit_bytes(next, unit_length);
    next += unit_length;
    /* "1.024" with no unit may be someone's thousands separator, so it is refused rather than read as 1. */
    if (!(has_digits || fraction_digits) || !unit || next[strspn(next, " \t")] || (unit == 1 && fraction_digits))
        return dvb_fail(DEVBUF_ERR_INVALID, "\"%s\" is not a size; write it as 4096, 64k or 1.5GiB", text);

    uint64_t part = 0;
    while (fraction_digits--)
        part = (part + (uint64_t)(fraction[fraction_digits] - '0') * unit) / 10;
    if (overflow || __builtin_mul_overflow(bytes, unit, &bytes) || __builtin_add_overflow(bytes, part, &bytes))
        return dvb_fail(DEVBUF_ERR_INVALID, "\"%s\" does not fit in 64 bits", text);
    *out = bytes;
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
