/* The second stage of the fast CSV parser. The cells of a column mostly differ only in their digits
 * and in a few layouts. A template memoizes the general parser for one layout: it matches a cell
 * with SIMD, and computes the value as a linear function of the digits. The function is found by
 * probing the general parser, so that signs, exponents, units and dates need no rules here. */
#ifndef DC_CAPTURE_CELL_TEMPLATE_H
#define DC_CAPTURE_CELL_TEMPLATE_H

#include "capture/text_schema.h"

typedef struct dc_template_cache dc_template_cache;

/* Creates the cache for one used column of `schema`. Returns NULL if memory runs out. */
dc_template_cache *dc_template_cache_create(dc_pool *pool, const dc_text_schema *schema,
                                            const dc_text_column *column);

/* Cell i is the text from offsets[i * stride] up to offsets[i * stride + 1], with its delimiter. */
typedef struct {
    const char *text; /* DC_ROW_PADDING_BYTES follow the last cell */
    const uint16_t *offsets;
    size_t stride;
    size_t count; /* at least 1 */
} dc_cell_column;

/* Sets values[i] as dc_parse_column_cell does, or sets is_rejected[i] where that fails. A value
 * depends only on its cell. It is correctly rounded for up to 15 digits and powers of ten up to
 * 1e22, and else within a few ULP. Requires dc_simd_is_supported. */
void dc_template_cache_parse_cells(dc_template_cache *cache, dc_cell_column cells, double *values,
                                   bool *is_rejected);

#endif
