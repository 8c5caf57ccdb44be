#include "onnx/npy.h"

#include "base/number.h"

#include <inttypes.h>
#include <stdio.h>

/* Sets *header to the header's dictionary text, and advances *input to the array data. */
static bool consume_header(dc_str *input, dc_str *header)
{
    if (!dc_str_consume_prefix(input, "\x93NUMPY") || input->size < 6)
        return false;
    dc_element_type length_type = input->data[0] == 1 ? DC_UINT16 : DC_UINT32;
    size_t size = (size_t)dc_element_load(length_type, input->data + 2, 0);
    *input = dc_str_skip(*input, 2 + dc_element_get_size(length_type));
    if (size > input->size)
        return false;
    *header = (dc_str){input->data, size};
    *input = dc_str_skip(*input, size);
    return true;
}

static dc_element_type parse_element_type(dc_str header)
{
    if (!dc_str_skip_past(&header, "'descr':") || !dc_str_skip_past(&header, "'") ||
        !(dc_str_consume_prefix(&header, "<") || dc_str_consume_prefix(&header, "|")) ||
        header.size == 0)
        return DC_UNKNOWN;
    dc_str digits = dc_str_skip(header, 1);
    uint64_t size;
    return dc_consume_uint(&digits, &size) ? dc_element_from_numpy(header.data[0], size)
                                           : DC_UNKNOWN;
}

static bool parse_shape(dc_str header, dc_type *type)
{
    if (!dc_str_skip_past(&header, "'shape':") || !dc_str_skip_past(&header, "("))
        return false;
    for (dc_str dims = dc_str_trim(dc_str_consume_token(&header, ')')); dims.size;) {
        dc_str digits = dc_str_trim(dc_str_consume_token(&dims, ','));
        uint64_t size;
        if (type->rank == DC_MAX_RANK || !dc_consume_uint(&digits, &size))
            return false;
        type->dims[type->rank++] = (int64_t)size;
    }
    return true;
}

decrest_status dc_npy_open(dc_pool *pool, const char *path, dc_npy_array *array, decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    dc_str data = file->bytes, header;
    dc_type type = {0};
    if (!consume_header(&data, &header) || !parse_shape(header, &type))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: this is not a .npy file of rank %d or less; write it with numpy.save",
                       path, DC_MAX_RANK);
    type.element = parse_element_type(header);
    if (!type.element || dc_str_contains(header, "'fortran_order': True"))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the array is not little-endian numbers in C order; save "
                       "numpy.ascontiguousarray(array, dtype) instead",
                       path);
    if (data.size / dc_element_get_size(type.element) < dc_type_count_elements(&type))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the file is truncated: it has %zu of the %" PRIu64 " elements that its "
                       "header declares; save it again",
                       path, data.size / dc_element_get_size(type.element),
                       dc_type_count_elements(&type));
    *array = (dc_npy_array){.path = file->path, .type = type, .data = data.data};
    return DECREST_OK;
}

dc_buffer dc_npy_encode_header(dc_pool *pool, const dc_type *type, size_t count)
{
    enum { PREFIX_SIZE = 10, HEADER_SIZE = 320 }; /* fits any shape; a multiple of 64 */
    char text[HEADER_SIZE];
    int length =
        sprintf(text, "\x93NUMPY\x01%c%c%c{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                0, (HEADER_SIZE - PREFIX_SIZE) % 256, (HEADER_SIZE - PREFIX_SIZE) / 256,
                dc_element_get_numpy_kind(type->element), dc_element_get_size(type->element));
    if (count > 1)
        length += sprintf(text + length, "%zu,", count);
    for (uint32_t axis = 0; axis < type->rank; axis++)
        length += sprintf(text + length, "%" PRId64 ",", type->dims[axis]);
    length += sprintf(text + length, ")}");
    memset(text + length, ' ', (size_t)(HEADER_SIZE - length));
    text[HEADER_SIZE - 1] = '\n';
    dc_buffer header = {.pool = pool};
    dc_buffer_append(&header, (dc_str){text, HEADER_SIZE});
    return header;
}
