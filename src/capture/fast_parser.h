/* The fast path for parsing the CSV rows of a capture (an instrument's recording). It indexes the
 * cells (cell_index.h), and then parses them a column at a time (cell_template.h). The general
 * parser, which defines the syntax, gets any other row and reports all errors. */
#ifndef DC_CAPTURE_FAST_PARSER_H
#define DC_CAPTURE_FAST_PARSER_H

#include "capture/row_parser.h"

typedef struct dc_fast_parser dc_fast_parser;

/* A parser borrows `schema`, and serves one thread at a time. Returns NULL if memory runs out. */
dc_fast_parser *dc_fast_parser_create(dc_pool *pool, const dc_text_schema *schema);

/* Like dc_parse_rows, except for the rounding of the last bits. A row's values do not depend on
 * earlier rows or calls. */
dc_row_parse_result dc_fast_parser_parse_rows(dc_fast_parser *parser, dc_str text,
                                              dc_row_batch *batch);

#endif
