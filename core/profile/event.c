#include "profile/event.h"

void dvb_event_put_number(dvb_event *event, uint64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    for (; number >= 100; number /= 100) {
        const unsigned pair = (unsigned)(number % 100);
        *--first = (char)('0' + pair % 10);
        *--first = (char)('0' + pair / 10);
    }
    *--first = (char)('0' + number % 10);
    if (number >= 10)
        *--first = (char)('0' + number / 10);
    event->end = mempcpy(event->end, first, (size_t)(digits + sizeof digits - first));
}

void dvb_event_put_time(dvb_event *event, uint64_t ns)
{
    const unsigned rest = (unsigned)(ns % 1000);
    const char fraction[] = {'.', (char)('0' + rest / 100), (char)('0' + rest / 10 % 10), (char)('0' + rest % 10)};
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
    dvb_event_add_text(event, "cat", category);
    dvb_event_add_text(event, "name", name);
    dvb_event_add_number(event, "pid", process);
    dvb_event_add_number(event, "tid", at.track);
    dvb_event_add_time(event, "ts", at.time);
}
