#include "profile/event.h"

enum { MAX_DIGITS = 20 };

/* Writes a number below 100, with a leading zero if it needs one. */
static void write_two_digits(char *place, uint32_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                                "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                                "8081828384858687888990919293949596979899";
    memcpy(place, pairs + 2 * (size_t)number, 2);
}

void dvb_event_put_number(dvb_event *event, uint64_t number)
{
    /* The second half lets the copy have a fixed size, which needs no call. */
    char digits[2 * MAX_DIGITS] = "", *first = digits + MAX_DIGITS;
    for (; number >= 10000; number /= 10000) {
        const uint32_t group = (uint32_t)(number % 10000);
        write_two_digits(first -= 2, group % 100);
        write_two_digits(first -= 2, group / 100);
    }
    uint32_t rest = (uint32_t)number;
    if (rest >= 100) {
        write_two_digits(first -= 2, rest % 100);
        rest /= 100;
    }
    write_two_digits(first - 2, rest);
    first -= rest >= 10 ? 2 : 1;
    memcpy(event->end, first, MAX_DIGITS);
    event->end += digits + MAX_DIGITS - first;
}

void dvb_event_put_time(dvb_event *event, uint64_t ns)
{
    const unsigned rest = (unsigned)(ns % 1000);
    char fraction[4] = {'.', (char)('0' + rest / 100)};
    write_two_digits(fraction + 2, rest % 100);
    dvb_event_put_number(event, ns / 1000);
    memcpy(event->end, fraction, sizeof fraction);
    event->end += sizeof fraction;
}

/* The length of the UTF-8 sequence of two to four bytes that starts here, or 0 if none does. The C library can only
 * tell that in a UTF-8 locale. */
static size_t sequence_length(const unsigned char *bytes)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0xc0 || bytes[0] > 0xf7)
        return 0;
    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

void dvb_event_put_text(dvb_event *event, const char *text)
{
    static const char hex[] = "0123456789abcdef";
    const unsigned char *in = (const unsigned char *)text;
    char *out = event->end;
    *out++ = '"';
    for (size_t at = 0, length = 1; at < DVB_MAX_TEXT && in[at]; at += length) {
        const unsigned char byte = in[at];
        length = 1;
        if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\') {
            *out++ = (char)byte;
        } else if (byte < 0x80) {
            out = mempcpy(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
        } else if ((length = sequence_length(in + at)) != 0) {
            out = mempcpy(out, in + at, length);
        } else {
            out = mempcpy(out, "\\ufffd", 6);
            length = 1;
        }
    }
    *out++ = '"';
    event->end = out;
}

void dvb_event_begin(dvb_event *event, char phase, const char *category, const char *name, uint32_t process,
                     dvb_moment at)
{
    /* The comma goes before an event, because the last one must have none after it. */
    event->end = event->text;
    dvb_event_put(event, ",\n{\"ph\":\"");
    *event->end++ = phase;
    dvb_event_put(event, "\"");
    dvb_event_add_word(event, "cat", category);
    dvb_event_add_text(event, "name", name);
    dvb_event_add_number(event, "pid", process);
    dvb_event_add_number(event, "tid", at.track);
    dvb_event_add_time(event, "ts", at.time);
}
