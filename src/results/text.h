/* Formatting and escaping of the text in results. */
#ifndef DC_RESULTS_TEXT_H
#define DC_RESULTS_TEXT_H

#include "base/str.h"

/* Appends like printf in the "C" locale, whatever the caller's locale is. Unless the buffer has
 * failed, its bytes are followed by a NUL. */
void dc_buffer_append_format(dc_buffer *buffer, const char *format, ...) DC_PRINTF(2);

typedef enum {
    DC_ESCAPE_INVALID_UTF8,
    DC_ESCAPE_UNPRINTABLE, /* control characters too, as in decrest_escape_text */
} dc_escape_mode;

/* The capacity that dc_escape_text needs for any string of `length` bytes. */
#define DC_ESCAPED_CAPACITY(length) (4 * (length) + 1)

/* Copies `text` to `buffer` with \xNN for each byte that `mode` selects, and returns `buffer`. */
char *dc_escape_text(const char *text, dc_escape_mode mode, char *buffer, size_t capacity);

#endif
