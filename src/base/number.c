#include "base/number.h"

#include "base/system.h"

#include <math.h>
#include <stdlib.h>

bool dc_consume_uint(dc_str *text, uint64_t *value)
{
    uint64_t sum = 0;
    size_t length = 0;
    for (; length < text->size && text->data[length] >= '0' && text->data[length] <= '9'; length++)
        sum = sum * 10 + (uint64_t)(text->data[length] - '0');
    if (length == 0 || length > 18)
        return false;
    *text = dc_str_skip(*text, length);
    *value = sum;
    return true;
}

bool dc_consume_hex(dc_str *text, uint64_t *value)
{
    uint64_t sum = 0;
    size_t length = 0;
    for (; length < text->size; length++) {
        unsigned digit = (unsigned char)text->data[length] - (unsigned)'0';
        unsigned letter = ((unsigned char)text->data[length] | 0x20u) - (unsigned)'a';
        if (digit > 9 && letter > 5)
            break;
        sum = sum << 4 | (digit <= 9 ? digit : letter + 10);
    }
    if (length == 0 || length > 16)
        return false;
    *text = dc_str_skip(*text, length);
    *value = sum;
    return true;
}

bool dc_parse_double(dc_str text, double *value)
{
    char c_string[64];
    if (text.size == 0 || text.size >= sizeof c_string)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        c_string[i] = text.data[i];
        if (c_string[i] == '.' || c_string[i] == ',')
            c_string[i] = dc_system_get_decimal_point();
    }
    c_string[text.size] = '\0';

    char *end;
    *value = strtod(c_string, &end);
    return end == c_string + text.size && isfinite(*value);
}

char *dc_format_double(dc_pool *pool, double value)
{
    char *text = dc_format(pool, "%.9g", value);
    char *comma = text ? strchr(text, ',') : NULL;
    if (comma)
        *comma = '.';
    return text;
}
