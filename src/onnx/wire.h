/* The protobuf wire format, independent of ONNX. */
#ifndef DC_ONNX_WIRE_H
#define DC_ONNX_WIRE_H

#include "base/str.h"

typedef struct {
    uint32_t number;
    bool is_bytes, is_integer; /* the wire type is length-delimited, or varint */
    uint64_t integer;          /* the value of a varint field */
    dc_str payload;            /* the contents of a length-delimited field */
    dc_str raw;                /* the encoded field, including its tag */
} dc_field;

typedef DC_LIST(dc_field) dc_field_list;

/* Both decode one item and advance *input past it. They return false and leave *input unchanged if
 * it is empty or malformed. */
bool dc_wire_consume_varint(dc_str *input, uint64_t *value);
bool dc_wire_next_field(dc_str *input, dc_field *field);

/* Advances *input past the next field with `number`. Returns false if there is none. */
bool dc_wire_find_next(dc_str *input, uint32_t number, dc_field *field);

/* The last field with `number`, as protobuf specifies, or a zeroed field. */
dc_field dc_wire_get_field(dc_str message, uint32_t number);

/* Whether every bit of the value is 0, in any wire type. True for a zeroed field. */
bool dc_field_is_zero(dc_field field);

void dc_wire_put_integer(dc_buffer *out, uint32_t number, uint64_t value);
void dc_wire_put_bytes(dc_buffer *out, uint32_t number, dc_str payload);

/* Appends the tag and length of a field whose `size` payload bytes are written separately. */
void dc_wire_put_header(dc_buffer *out, uint32_t number, size_t size);

/* Appends `message` as a field, and propagates message->has_failed to `out`. */
void dc_wire_put_message(dc_buffer *out, uint32_t number, const dc_buffer *message);

/* Appends every field of `message` except those with `number`. */
void dc_wire_put_except(dc_buffer *out, dc_str message, uint32_t number);

/* Encodes `message` as a field in message->pool. Returns false if an allocation failed, here or
 * while `message` was built. */
bool dc_field_create(uint32_t number, const dc_buffer *message, dc_field *field);

#endif
