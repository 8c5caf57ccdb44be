/* The first stage of the fast CSV parser: finds the cells and rows of a text with SIMD, 64 bytes at
 * a time. Where it finds them, they are those of table/csv_tokenizer.h. */
#ifndef DC_CAPTURE_CELL_INDEX_H
#define DC_CAPTURE_CELL_INDEX_H

#include "base/str.h"

enum { DC_CELL_INDEX_BYTES = 1 << 14 };

/* For 64 bytes of text. Bit i is byte i. */
typedef struct {
    uint64_t delimiters, row_ends;
} dc_delimiter_masks;

/* A cell ends with its delimiter: a separator or a line break. Further line breaks, as in CRLF, are
 * part of the next cell. Zero it before its first use. */
typedef struct {
    /* Cell i is the text from cell_offsets[i] up to cell_offsets[i + 1]. */
    uint16_t cell_offsets[1 + DC_CELL_INDEX_BYTES + 64];
    /* Row i has the cells from first_cells[i] up to first_cells[i + 1]. */
    uint16_t first_cells[1 + DC_CELL_INDEX_BYTES + 64];
    size_t row_count;

    dc_delimiter_masks masks[DC_CELL_INDEX_BYTES / 64];
    size_t scanned_size; /* the number of bytes that `masks` covers */
} dc_cell_index;

/* Indexes the complete rows in the first DC_CELL_INDEX_BYTES of `text`, up to any row with unusual
 * quoting. `text` starts with a row, and 64 readable bytes follow it. Requires
 * dc_simd_is_supported. */
void dc_cell_index_build(dc_cell_index *index, dc_str text, char separator);

#endif
