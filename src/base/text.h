/* Reading small text files. */
#ifndef DC_BASE_TEXT_H
#define DC_BASE_TEXT_H

#include "base/str.h"

/* Reads a text file of at most `max_bytes` as UTF-8. Removes a byte order mark, and converts UTF-16
 * if the mark indicates it. */
decrest_status dc_text_read(dc_pool *pool, const char *path, size_t max_bytes, dc_str *text,
                            decrest_error *err);

/* Returns the next line without its terminator (LF, CRLF or CR), and advances *text. */
dc_str dc_consume_line(dc_str *text);

#endif
