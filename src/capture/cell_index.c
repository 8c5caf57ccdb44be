#include "capture/cell_index.h"

#include "capture/text_simd.h"

/* The classes of 64 consecutive bytes. Bit i is byte i. */
typedef struct {
    uint64_t separators, line_breaks, quotes;
    uint64_t quoted; /* from each opening quote up to its closing quote */
} byte_masks;

/* Returns the bytes that follow one in `mask`. `previous_mask` is for the previous 64 bytes. */
DC_SIMD_INLINE uint64_t get_successors(uint64_t mask, uint64_t previous_mask)
{
    return mask << 1 | previous_mask >> 63;
}

/* Bit i of the result is the parity of bits 0 to i. */
DC_SIMD_INLINE uint64_t compute_prefix_parity(uint64_t mask)
{
#pragma GCC unroll 6
    for (unsigned shift = 1; shift < 64; shift *= 2)
        mask ^= mask << shift;
    return mask;
}

/* Returns the bytes that need the general tokenizer: a quote that opens inside a cell, and a line
 * break before the closing quote. */
DC_SIMD_INLINE uint64_t find_quoted_bytes(const char *text, byte_masks previous, byte_masks *masks)
{
    masks->quotes = dc_simd_match_bytes(text, '"', '"');
    masks->quoted = compute_prefix_parity(masks->quotes) ^ -(previous.quoted >> 63);
    uint64_t can_open =
        get_successors(masks->separators | masks->line_breaks | masks->quotes,
                       previous.separators | previous.line_breaks | previous.quotes);
    return masks->quoted & (masks->line_breaks | (masks->quotes & ~can_open));
}

/* The loops over set bits are unrolled and overshoot, because their lengths are unpredictable. */
DC_SIMD_INLINE void append_cell_offsets(uint16_t *offsets, uint64_t delimiters, size_t base)
{
    do {
#pragma GCC unroll 5
        for (size_t i = 0; i < 5; i++, delimiters &= delimiters - 1)
            *offsets++ = (uint16_t)(base + (delimiters ? (size_t)__builtin_ctzll(delimiters) : 64));
    } while (delimiters);
}

DC_SIMD_INLINE void append_first_cells(uint16_t *first_cells, uint64_t row_ends,
                                       uint64_t delimiters, size_t cell_count)
{
    do {
#pragma GCC unroll 3
        for (size_t i = 0; i < 3; i++, row_ends &= row_ends - 1) {
            uint64_t preceding_delimiters = delimiters & (row_ends ^ (row_ends - 1));
            *first_cells++ =
                (uint16_t)(cell_count + (size_t)__builtin_popcountll(preceding_delimiters));
        }
    } while (row_ends);
}

/* Inlining specializes it for text that is neither quoted nor space-separated. */
DC_SIMD_INLINE void index_rows(dc_cell_index *index, dc_str text, char separator, bool is_plain)
{
    size_t cell_count = 0, row_count = 0, offset = 0, reusable_size = index->scanned_size;
    byte_masks previous = {.line_breaks = UINT64_MAX};
    uint64_t stops = 0;
    for (; offset < text.size && !stops; offset += 64) {
        const char *bytes = text.data + offset;
        bool is_space_separated = !is_plain && separator == ' ';
        byte_masks masks = {
            .separators = is_space_separated ? dc_simd_match_bytes(bytes, ' ', '\t')
                                             : dc_simd_match_bytes(bytes, separator, separator),
            .line_breaks = dc_simd_match_bytes(bytes, '\n', '\r'),
        };
        uint64_t follows_break = get_successors(masks.line_breaks, previous.line_breaks);
        uint64_t row_ends = masks.line_breaks & ~follows_break;
        uint64_t delimiters = masks.separators & ~masks.line_breaks;
        if (!is_plain)
            stops = find_quoted_bytes(bytes, previous, &masks);
        if (is_space_separated) {
            /* Only the first of consecutive blanks delimits. A bracket may join two cells. */
            delimiters &= ~(follows_break | get_successors(masks.separators, previous.separators));
            stops |= dc_simd_match_bytes(bytes, '(', '[');
        }
        if (__builtin_expect(text.size - offset < 64, 0))
            stops |= UINT64_C(1) << (text.size - offset);
        delimiters = (delimiters & ~masks.quoted) | row_ends;
        row_ends &= (stops & -stops) - 1;

        /* Rows of fixed width give each text the index of the previous one. */
        dc_delimiter_masks *saved_masks = &index->masks[offset / 64];
        if (offset >= reusable_size || saved_masks->delimiters != delimiters ||
            saved_masks->row_ends != row_ends) {
            reusable_size = 0;
            *saved_masks = (dc_delimiter_masks){delimiters, row_ends};
            append_cell_offsets(index->cell_offsets + 1 + cell_count, delimiters, offset + 1);
            append_first_cells(index->first_cells + 1 + row_count, row_ends, delimiters,
                               cell_count);
        }
        cell_count += (size_t)__builtin_popcountll(delimiters);
        row_count += (size_t)__builtin_popcountll(row_ends);
        previous = masks;
    }
    index->scanned_size = offset;
    index->row_count = row_count;
}

DC_SIMD_TARGET void dc_cell_index_build(dc_cell_index *index, dc_str text, char separator)
{
    text.size = text.size < DC_CELL_INDEX_BYTES ? text.size : DC_CELL_INDEX_BYTES;
    if (separator != ' ' && !memchr(text.data, '"', text.size))
        index_rows(index, text, separator, true);
    else
        index_rows(index, text, separator, false);
}
