#include "size.h"

#include <string.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static char lower(char c) {
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

// Returns the unit as a power of two, or -1.
static int parse_unit(const char *text) {
    static const char units[] = "kmgt";
    const char *unit = *text ? strchr(units, lower(*text)) : NULL;
    if (unit)
        text += lower(text[1]) == 'i' ? 2 : 1;
    if (lower(*text) == 'b')
        text++;
    if (*text)
        return -1;
    return unit ? 10 * (int)(unit - units + 1) : 0;
}

bool parse_size(const char *text, uint64_t *bytes) {
    enum { MAX_DIGITS = 19 };
    uint64_t mantissa = 0, divisor = 1;
    int digits = 0;
    bool in_fraction = false;
    for (; is_digit(*text) || (*text == '.' && digits && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (++digits > MAX_DIGITS)
            return false;
        mantissa = mantissa * 10 + (uint64_t)(*text - '0');
        if (in_fraction)
            divisor *= 10;
    }
    int shift = parse_unit(text);
    if (!digits || shift < 0 || (in_fraction && shift == 0))
        return false;
    unsigned __int128 value = ((unsigned __int128)mantissa << shift) / divisor;
    if (value > UINT64_MAX)
        return false;
    *bytes = (uint64_t)value;
    return true;
}

bool parse_count(const char *text, unsigned most, unsigned *count) {
    uint64_t value = 0;
    const char *next = text;
    for (; is_digit(*next) && value <= most; next++)
        value = value * 10 + (uint64_t)(*next - '0');
    if (next == text || *next || value > most)
        return false;
    *count = (unsigned)value;
    return true;
}
