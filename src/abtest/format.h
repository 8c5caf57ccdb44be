/* The text of an A/B test's result file: a header with the settings, and one row for each block.
 * docs/formats.md specifies it. */
#ifndef DC_ABTEST_FORMAT_H
#define DC_ABTEST_FORMAT_H

#include "abtest/record.h"
#include "base/str.h"

/* These append to `buffer`, and set its has_failed if out of memory. */
void dc_ab_format_header(const dc_ab_settings *settings, dc_buffer *buffer);
void dc_ab_format_block(const dc_ab_raw_block *block, dc_buffer *buffer);

bool dc_ab_text_has_signature(dc_str text);

/* Parses the complete lines of `text`. A last line without a newline is from an interrupted write,
 * and is ignored. *record does not refer to `text`. */
decrest_status dc_ab_record_parse(dc_pool *pool, const char *path, dc_str text,
                                  dc_ab_record *record, decrest_error *err);

/* Fails unless blocks measured with `requested` are comparable to those in the file `path`. */
decrest_status dc_ab_settings_check_match(dc_pool *pool, const char *path,
                                          const dc_ab_settings *saved,
                                          const dc_ab_settings *requested, decrest_error *err);

#endif
