#include "capture/line_reader.h"

#include "base/text.h"
#include "table/csv_tokenizer.h"

enum { MAX_LINE_BYTES = 1 << 15, BUFFER_BYTES = 1 << 18 };

static decrest_status refill_buffer(dc_line_reader *lines, decrest_error *err)
{
    const dc_capture_reader *reader = lines->reader;
    size_t size = dc_random_access_file_clamp_size(reader->file, lines->offset, BUFFER_BYTES);
    if (size == lines->unread_text.size)
        return DECREST_OK;
    DC_TRY(dc_check_cancelled(reader->observer, err));
    if (!lines->buffer)
        DC_CHECK_ALLOC(lines->buffer = DC_NEW(reader->scratch_pool, char, size));
    lines->unread_text = (dc_str){lines->buffer, size};
    return dc_random_access_file_read(reader->file, lines->offset, size, lines->buffer, err);
}

decrest_status dc_line_reader_read_next(dc_line_reader *lines, dc_str *line, decrest_error *err)
{
    if (lines->unread_text.size < MAX_LINE_BYTES)
        DC_TRY(refill_buffer(lines, err));
    size_t size = lines->unread_text.size;
    *line = dc_consume_line(&lines->unread_text);
    lines->offset += size - lines->unread_text.size;
    lines->line_number++;
    lines->is_unterminated = line->size == size;
    return DECREST_OK;
}

decrest_status dc_read_lines(const dc_capture_reader *reader, uint64_t offset, dc_str *lines,
                             decrest_error *err)
{
    size_t size = dc_random_access_file_clamp_size(reader->file, offset, reader->head.size);
    char *buffer;
    DC_CHECK_ALLOC(buffer = DC_NEW(reader->scratch_pool, char, size));
    DC_TRY(dc_random_access_file_read(reader->file, offset, size, buffer, err));
    *lines = (dc_str){buffer, size};
    if (offset + size < reader->file->size)
        *lines = dc_trim_partial_line(*lines);
    return DECREST_OK;
}

dc_str dc_trim_partial_line(dc_str text)
{
    while (text.size && !dc_is_line_break(text.data[text.size - 1]))
        text.size--;
    return text;
}
