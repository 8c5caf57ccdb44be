/* Reads the lines of a file in order, through a buffer of fixed size. */
#ifndef DC_CAPTURE_LINE_READER_H
#define DC_CAPTURE_LINE_READER_H

#include "capture/reader.h"

/* Initialize `reader`, and optionally `offset` and `line_number`. */
typedef struct {
    const dc_capture_reader *reader;
    uint64_t offset;       /* of the next line in reader->file */
    uintmax_t line_number; /* of the last line that was read; 1-based */
    bool is_unterminated;  /* that line has no line break, and may be truncated */
    char *buffer;
    dc_str unread_text; /* the part of `buffer` from `offset` on */
} dc_line_reader;

static inline bool dc_line_reader_has_next(const dc_line_reader *lines)
{
    return lines->offset < lines->reader->file->size;
}

/* *line has no line break, and is valid until the next call. A line of over 32 KB may be split. */
decrest_status dc_line_reader_read_next(dc_line_reader *lines, dc_str *line, decrest_error *err);

/* Reads as many complete lines from `offset` on as fit the size of reader->head. */
decrest_status dc_read_lines(const dc_capture_reader *reader, uint64_t offset, dc_str *lines,
                             decrest_error *err);

/* Removes the text after the last line break. */
dc_str dc_trim_partial_line(dc_str text);

#endif
