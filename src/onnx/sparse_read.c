#include "onnx/sparse_read.h"

#include "base/system.h"
#include "onnx/weights.h"

enum { READ_AHEAD_BYTES = 4096, MAX_HEADER_BYTES = 20 };

/* Each subgraph adds a node, an attribute and a graph. dc_model_check rejects a deeper message. */
enum { MAX_MESSAGE_DEPTH = 3 * (DC_MAX_SUBGRAPH_DEPTH + 4) };

typedef struct {
    const dc_file *file;
    char *data;
    size_t read_end; /* every byte before it has been read or skipped */
    decrest_error *err;
} sparse_reader;

decrest_status dc_descriptor_read_exact(int descriptor, const char *path, uint64_t offset,
                                        void *data, size_t size, decrest_error *err)
{
    for (size_t total_size = 0; total_size < size;) {
        ptrdiff_t read_size = dc_system_read_at(descriptor, offset + total_size,
                                                (char *)data + total_size, size - total_size);
        if (read_size < 0)
            return dc_fail_errno(err, "read", path);
        if (read_size == 0)
            return dc_fail(err, DECREST_IO,
                           "%s: the file was truncated after the model was opened; open the model "
                           "again",
                           path);
        total_size += (size_t)read_size;
    }
    return DECREST_OK;
}

static decrest_status read_range(const sparse_reader *reader, size_t start, size_t end)
{
    const dc_file *file = reader->file;
    return dc_descriptor_read_exact(file->descriptor, file->path, file->offset + start,
                                    reader->data + start, end - start, reader->err);
}

static decrest_status read_until(sparse_reader *reader, size_t end)
{
    size_t start = reader->read_end, size = reader->file->bytes.size;
    if (end <= start)
        return DECREST_OK;
    reader->read_end = end + READ_AHEAD_BYTES < size ? end + READ_AHEAD_BYTES : size;
    return read_range(reader, start, reader->read_end);
}

/* Reads the message in [position, end). */
static decrest_status read_message(sparse_reader *reader, size_t position, size_t end,
                                   dc_message_type type, int depth)
{
    size_t skipped_start = 0, skipped_end = 0, data_field_count = 0;
    while (position < end && depth < MAX_MESSAGE_DEPTH) {
        DC_TRY(read_until(reader, position + MAX_HEADER_BYTES));
        dc_str remaining = {reader->data + position, end - position};
        dc_field field;
        if (!dc_wire_next_field(&remaining, &field))
            break;
        position = end - remaining.size;
        size_t payload_start = position - field.payload.size;
        dc_message_type field_type = dc_schema_get_field_type(type, field.number);
        bool is_data = type == DC_MESSAGE_TENSOR && dc_tensor_field_is_data(field.number);
        data_field_count += is_data;
        if (is_data && data_field_count == 1 && field.payload.size >= DC_MIN_LARGE_TENSOR_BYTES) {
            skipped_start = payload_start;
            skipped_end = position;
            reader->read_end = position > reader->read_end ? position : reader->read_end;
        } else if (field_type != DC_MESSAGE_OTHER) {
            DC_TRY(read_message(reader, payload_start, position, field_type, depth + 1));
        }
    }
    if (data_field_count > 1)
        DC_TRY(read_range(reader, skipped_start, skipped_end));
    return read_until(reader, end);
}

decrest_status dc_model_read_sparse(dc_pool *pool, const dc_file *file, dc_str *bytes,
                                    decrest_error *err)
{
    sparse_reader reader = {.file = file, .err = err};
    DC_CHECK_ALLOC(reader.data = DC_NEW(pool, char, file->bytes.size));
    *bytes = (dc_str){reader.data, file->bytes.size};
    return read_message(&reader, 0, bytes->size, DC_MESSAGE_MODEL, 0);
}
