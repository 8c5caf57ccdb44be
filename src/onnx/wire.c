#include "onnx/wire.h"

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5, MAX_VARINT_BYTES = 10 };

bool dc_wire_consume_varint(dc_str *input, uint64_t *value)
{
    uint64_t decoded_value = 0;
    for (size_t i = 0; i < input->size && i < MAX_VARINT_BYTES; i++) {
        uint8_t byte = (uint8_t)input->data[i];
        decoded_value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) {
            *input = dc_str_skip(*input, i + 1);
            *value = decoded_value;
            return true;
        }
    }
    return false;
}

/* Nearly every tag and length is one byte. */
static inline bool consume_varint_fast(dc_str *input, uint64_t *value)
{
    if (!input->size || *input->data & 0x80)
        return dc_wire_consume_varint(input, value);
    *value = (uint8_t)*input->data;
    *input = dc_str_skip(*input, 1);
    return true;
}

bool dc_wire_next_field(dc_str *input, dc_field *field)
{
    dc_str remaining = *input;
    uint64_t tag, integer = 0, size = 0;
    if (!consume_varint_fast(&remaining, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;

    bool is_complete = true;
    switch (tag & 7) {
    case VARINT: is_complete = consume_varint_fast(&remaining, &integer); break;
    case BYTES: is_complete = consume_varint_fast(&remaining, &size); break;
    case FIXED64: size = 8; break;
    case FIXED32: size = 4; break;
    default: return false;
    }
    if (!is_complete || size > remaining.size)
        return false;

    bool is_bytes = (tag & 7) == BYTES;
    *field = (dc_field){
        .number = (uint32_t)(tag >> 3),
        .is_bytes = is_bytes,
        .is_integer = (tag & 7) == VARINT,
        .integer = integer,
        .payload = {remaining.data, is_bytes ? size : 0},
        .raw = dc_str_from_range(input->data, remaining.data + size),
    };
    *input = dc_str_skip(remaining, size);
    return true;
}

bool dc_field_is_zero(dc_field field)
{
    /* The empty payload of a fixed-size field starts at its value. */
    return !field.raw.size ||
           (!field.integer &&
            dc_str_is_zero(dc_str_from_range(field.payload.data, field.raw.data + field.raw.size)));
}

bool dc_wire_find_next(dc_str *input, uint32_t number, dc_field *field)
{
    while (dc_wire_next_field(input, field))
        if (field->number == number)
            return true;
    return false;
}

dc_field dc_wire_get_field(dc_str message, uint32_t number)
{
    dc_field last_field = {0};
    for (dc_field field; dc_wire_find_next(&message, number, &field);)
        last_field = field;
    return last_field;
}

static void put_varint(dc_buffer *out, uint64_t value)
{
    char bytes[MAX_VARINT_BYTES];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (char)(value | 0x80);
    bytes[size++] = (char)value;
    dc_buffer_append(out, (dc_str){bytes, size});
}

void dc_wire_put_integer(dc_buffer *out, uint32_t number, uint64_t value)
{
    put_varint(out, (uint64_t)number << 3 | VARINT);
    put_varint(out, value);
}

void dc_wire_put_header(dc_buffer *out, uint32_t number, size_t size)
{
    put_varint(out, (uint64_t)number << 3 | BYTES);
    put_varint(out, size);
}

void dc_wire_put_bytes(dc_buffer *out, uint32_t number, dc_str payload)
{
    dc_wire_put_header(out, number, payload.size);
    dc_buffer_append(out, payload);
}

void dc_wire_put_message(dc_buffer *out, uint32_t number, const dc_buffer *message)
{
    dc_wire_put_bytes(out, number, dc_buffer_get_str(message));
    out->has_failed |= message->has_failed;
}

void dc_wire_put_except(dc_buffer *out, dc_str message, uint32_t number)
{
    for (dc_field field; dc_wire_next_field(&message, &field);)
        if (field.number != number)
            dc_buffer_append(out, field.raw);
}

bool dc_field_create(uint32_t number, const dc_buffer *message, dc_field *field)
{
    dc_buffer out = {.pool = message->pool};
    dc_wire_put_message(&out, number, message);
    dc_str raw = dc_buffer_get_str(&out);
    return !out.has_failed && dc_wire_next_field(&raw, field);
}
