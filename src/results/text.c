#include "results/text.h"

#include "base/format.h"

#include <decrest/results.h>

#include <stdio.h>

void dc_buffer_append_format(dc_buffer *buffer, const char *format, ...)
{
    int length = 0;
    while (length >= 0 && DC_RESERVE(buffer->pool, buffer->bytes, (size_t)length + 1)) {
        va_list arguments;
        va_start(arguments, format);
        size_t capacity = buffer->bytes.capacity - buffer->bytes.count;
        length =
            dc_vsnprintf(buffer->bytes.items + buffer->bytes.count, capacity, format, arguments);
        va_end(arguments);
        if (length >= 0 && (size_t)length < capacity) {
            buffer->bytes.count += (size_t)length;
            return;
        }
    }
    buffer->has_failed = true;
}

/* Returns the size in bytes of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t decode_utf8(const unsigned char *text, uint32_t *code_point)
{
    static const uint32_t min_code_points[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code_point = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t size = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    *code_point &= 0x7fu >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code_point = *code_point << 6 | (text[i] & 0x3fu);
    }
    bool is_overlong = *code_point < min_code_points[size];
    bool is_surrogate = *code_point >= 0xd800 && *code_point <= 0xdfff;
    return is_overlong || is_surrogate || *code_point > 0x10ffff ? 0 : size;
}

/* C0 and C1 controls, line and paragraph separators, and bidirectional overrides and isolates. */
static bool is_control_character(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

char *dc_escape_text(const char *text, dc_escape_mode mode, char *buffer, size_t capacity)
{
    size_t length = 0;
    for (const unsigned char *cursor = (const unsigned char *)text; *cursor;) {
        uint32_t code_point;
        size_t size = decode_utf8(cursor, &code_point);
        bool needs_escape =
            !size || (mode == DC_ESCAPE_UNPRINTABLE && is_control_character(code_point));
        size_t output_size = needs_escape ? strlen("\\xNN") : size;
        if (length + output_size >= capacity)
            break;
        if (needs_escape)
            snprintf(buffer + length, capacity - length, "\\x%02x", *cursor);
        else
            memcpy(buffer + length, cursor, size);
        length += output_size;
        cursor += needs_escape ? 1 : size;
    }
    buffer[length] = '\0';
    return buffer;
}

char *decrest_escape_text(const char *text, char *buffer, size_t capacity)
{
    return dc_escape_text(text, DC_ESCAPE_UNPRINTABLE, buffer, capacity);
}
