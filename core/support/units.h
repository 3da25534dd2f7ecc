/* Units of size and time, and durations as people type them. devbuf/size.h reads sizes. */
#ifndef CORE_SUPPORT_UNITS_H
#define CORE_SUPPORT_UNITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#define DVB_KIB UINT64_C(1024)
#define DVB_MIB (1024 * DVB_KIB)
#define DVB_GIB (1024 * DVB_MIB)

/* In nanoseconds. */
#define DVB_MICROSECOND UINT64_C(1000)
#define DVB_MILLISECOND (1000 * DVB_MICROSECOND)
#define DVB_SECOND (1000 * DVB_MILLISECOND)

/* A number such as "12", "1.5" or ".5", followed by its unit. The parts point into the text that was split. */
typedef struct dvb_quantity {
    const char *whole, *fraction, *unit;
    size_t whole_digits, fraction_digits, unit_length;
} dvb_quantity;

/* False unless `text` is a number and at most one word, with any blanks around them. strtod is not used, because it
 * follows the locale and rounds. */
static inline bool dvb_quantity_split(const char *text, dvb_quantity *out)
{
    out->whole = text + strspn(text, " \t");
    out->whole_digits = strspn(out->whole, "0123456789");
    out->fraction = out->whole + out->whole_digits + (out->whole[out->whole_digits] == '.');
    out->fraction_digits = strspn(out->fraction, "0123456789");
    out->unit = out->fraction + out->fraction_digits;
    out->unit += strspn(out->unit, " \t");
    out->unit_length = strcspn(out->unit, " \t");
    const char *rest = out->unit + out->unit_length;
    return (out->whole_digits || out->fraction_digits) && !rest[strspn(rest, " \t")];
}

/* Multiplies the number by `unit`, which is below 2^60, and rounds down. False if that does not fit in 64 bits. */
static inline bool dvb_quantity_scale(const dvb_quantity *quantity, uint64_t unit, uint64_t *out)
{
    uint64_t whole = 0, part = 0;
    for (size_t i = 0; i < quantity->whole_digits; i++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, quantity->whole[i] - '0', &whole))
            return false;
    for (size_t i = quantity->fraction_digits; i-- > 0;)
        part = (part + (uint64_t)(quantity->fraction[i] - '0') * unit) / 10;
    if (__builtin_mul_overflow(whole, unit, &whole) || __builtin_add_overflow(whole, part, &whole))
        return false;
    *out = whole;
    return true;
}

/* Reads a duration such as "50us", "2.5 s" or "500MS" as nanoseconds. The units are ns, us, ms and s. A number with no
 * unit counts in `default_unit`; if that is 0, only "0" may go without one. False if the text is no such duration. */
static inline bool dvb_duration_parse(const char *text, uint64_t default_unit, uint64_t *out)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {{.name = "ns", .ns = 1},
                 {.name = "us", .ns = DVB_MICROSECOND},
                 {.name = "ms", .ns = DVB_MILLISECOND},
                 {.name = "s", .ns = DVB_SECOND}};
    dvb_quantity quantity;
    if (!dvb_quantity_split(text, &quantity))
        return false;
    if (!quantity.unit_length && default_unit)
        return dvb_quantity_scale(&quantity, default_unit, out);
    if (!quantity.unit_length)
        return dvb_quantity_scale(&quantity, DVB_SECOND, out) && *out == 0;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strlen(units[i].name) == quantity.unit_length &&
            strncasecmp(quantity.unit, units[i].name, quantity.unit_length) == 0)
            return dvb_quantity_scale(&quantity, units[i].ns, out);
    return false;
}

#endif
