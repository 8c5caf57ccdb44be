/* Finds the end of the samples in a text capture (an instrument's recording), before any padding,
 * footer or truncated row. */
#ifndef DC_CAPTURE_TEXT_TAIL_H
#define DC_CAPTURE_TEXT_TAIL_H

#include "capture/text_schema.h"

/* Returns format->body without any last rows that resemble a footer, for inferring the schema. */
dc_str dc_text_trim_possible_footer(const dc_csv_format *format);

/* Sets *end_offset to the end of the data rows that start at `body_offset` in reader->file. Warns
 * about any text that it excludes. */
decrest_status dc_text_find_body_end(dc_capture_reader *reader, const dc_text_schema *schema,
                                     uint64_t body_offset, uint64_t *end_offset,
                                     decrest_error *err);

#endif
