#include "capture/fast_parser.h"

#include "base/simd.h"
#include "capture/cell_index.h"
#include "capture/cell_template.h"
#include "capture/text_simd.h"

enum { MAX_RUN_ROWS = 1024 };

struct dc_fast_parser {
    const dc_text_schema *schema;
    dc_template_cache *caches[DC_MAX_COLUMNS]; /* NULL for an unused column */
    dc_cell_index index;
    const char *text; /* that `index` refers to */
};

/* Consecutive indexed rows that have `cell_count` cells each. */
typedef struct {
    const uint16_t *cell_offsets;
    size_t row_count, cell_count;
} row_run;

dc_fast_parser *dc_fast_parser_create(dc_pool *pool, const dc_text_schema *schema)
{
    dc_fast_parser *parser = DC_NEW(pool, dc_fast_parser, 1);
    if (!parser)
        return NULL;
    parser->schema = schema;
    for (size_t i = 0; i < schema->parsed_column_count; i++) {
        if (schema->columns[i].role == DC_ROLE_UNUSED)
            continue;
        parser->caches[i] = dc_template_cache_create(pool, schema, &schema->columns[i]);
        if (!parser->caches[i])
            return NULL;
    }
    return parser;
}

/* Returns the longest run of at most `max_count` rows that starts at `row_index`. */
static row_run find_run(const dc_cell_index *index, size_t row_index, size_t max_count)
{
    typedef uint16_t u16x8 __attribute__((vector_size(16)));
    const uint16_t *first_cells = index->first_cells + row_index;
    uint16_t cell_count = (uint16_t)(first_cells[1] - first_cells[0]);
    size_t count = 0;
    for (; count + 8 <= max_count; count += 8) {
        u16x8 cell_counts =
            (u16x8)dc_simd_load(first_cells + count + 1) - (u16x8)dc_simd_load(first_cells + count);
        if (dc_simd_has_any((dc_u64x2)(cell_counts != cell_count)))
            break;
    }
    while (count < max_count && first_cells[count + 1] - first_cells[count] == cell_count)
        count++;
    return (row_run){index->cell_offsets + first_cells[0], count, cell_count};
}

static const char *get_row_start(const dc_fast_parser *parser, row_run run, size_t row_index)
{
    return parser->text + run.cell_offsets[row_index * run.cell_count];
}

/* Rejects the rows with valid cells that are no samples: comments, empty rows, and rows with excess
 * cells. A valid time in the first column rules out the first two. */
static void reject_non_samples(const dc_fast_parser *parser, row_run run, bool *is_rejected)
{
    const dc_text_schema *schema = parser->schema;
    if (schema->columns[0].role != DC_ROLE_TIME)
        for (size_t i = 0; i < run.row_count; i++) {
            const char *row = get_row_start(parser, run, i);
            row += *row == '\n';
            char first_char = row[*row == '"'];
            if (!((first_char >= '0' && first_char <= '9') || first_char == '-'))
                is_rejected[i] |=
                    !dc_csv_row_has_data(dc_str_from_range(row, get_row_start(parser, run, i + 1)),
                                         schema->format.separator);
        }
    size_t max_count = dc_get_max_cell_count(schema);
    if (run.cell_count > max_count)
        for (size_t i = 0; i < run.row_count; i++) {
            const uint16_t *offsets = run.cell_offsets + i * run.cell_count;
            size_t excess_size = (size_t)(offsets[run.cell_count] - offsets[max_count]);
            is_rejected[i] |= excess_size > run.cell_count - max_count; /* more than delimiters */
        }
}

/* Stores the rows after those of `batch`, without counting them. */
static void parse_columns(const dc_fast_parser *parser, row_run run, dc_row_batch *batch,
                          bool *is_rejected)
{
    const dc_text_schema *schema = parser->schema;
    uint8_t *pin_levels = memset(batch->pin_levels + batch->count, 0, run.row_count);
    for (size_t i = 0; i < schema->parsed_column_count; i++) {
        if (!parser->caches[i])
            continue;
        dc_column_role role = schema->columns[i].role;
        double levels[MAX_RUN_ROWS];
        dc_cell_column cells = {parser->text, run.cell_offsets + i, run.cell_count, run.row_count};
        bool is_numeric = role <= DC_ROLE_TIME;
        dc_template_cache_parse_cells(parser->caches[i], cells,
                                      is_numeric ? batch->values[role] + batch->count : levels,
                                      is_rejected);
        if (role == DC_ROLE_CONSTANT_ID) {
            if (dc_count_leading_in_range(levels, NULL, run.row_count, 0, 0) < run.row_count)
                batch->changed_id_mask |= schema->columns[i].id_mask;
            continue;
        }
        for (size_t row = 0; !is_numeric && row < run.row_count; row++)
            pin_levels[row] |= dc_get_pin_levels(&schema->columns[i], levels[row]);
    }
}

/* Appends the rows of `run` to `batch`, which has the capacity for them, up to the first invalid
 * one. */
static dc_row_parse_result parse_run(const dc_fast_parser *parser, row_run run, dc_row_batch *batch)
{
    bool is_rejected[MAX_RUN_ROWS];
    bool has_all_cells = run.cell_count >= parser->schema->parsed_column_count;
    memset(is_rejected, !has_all_cells, run.row_count);
    if (has_all_cells) {
        parse_columns(parser, run, batch, is_rejected);
        reject_non_samples(parser, run, is_rejected);
    }
    /* The general parser may skip a rejected row, so the later rows move up. */
    size_t first_index = batch->count;
    const bool *first_rejected = memchr(is_rejected, true, run.row_count);
    batch->count += first_rejected ? (size_t)(first_rejected - is_rejected) : run.row_count;
    for (size_t i = batch->count - first_index; i < run.row_count; i++) {
        if (!is_rejected[i]) {
            dc_row_batch_append_row(batch, batch, first_index + i);
            continue;
        }
        dc_row_parse_result result =
            dc_parse_row(parser->schema, get_row_start(parser, run, i), batch);
        if (result.error)
            return result;
    }
    return (dc_row_parse_result){.next_row = get_row_start(parser, run, run.row_count)};
}

static size_t get_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Appends the first rows of `text`: those that one index covers, or else a single one. */
static dc_row_parse_result parse_chunk(dc_fast_parser *parser, dc_str text, dc_row_batch *batch)
{
    const dc_cell_index *index = &parser->index;
    dc_cell_index_build(&parser->index, text, parser->schema->format.separator);
    parser->text = text.data;
    if (index->row_count == 0)
        return dc_parse_row(parser->schema, text.data, batch);
    dc_row_parse_result result = {0};
    for (size_t i = 0; i < index->row_count && batch->count < batch->capacity && !result.error;) {
        size_t max_count = get_min_size(index->row_count - i, batch->capacity - batch->count);
        row_run run = find_run(index, i, get_min_size(max_count, MAX_RUN_ROWS));
        result = parse_run(parser, run, batch);
        i += run.row_count;
    }
    return result;
}

dc_row_parse_result dc_fast_parser_parse_rows(dc_fast_parser *parser, dc_str text,
                                              dc_row_batch *batch)
{
    if (!dc_simd_is_supported() || text.size == 0)
        return dc_parse_rows(parser->schema, text, batch);
    const char *end = dc_find_line_break(text.data + text.size - 1) + 1;
    dc_row_parse_result result = {.next_row = text.data};
    batch->changed_id_mask = 0;
    for (batch->count = 0; batch->count < batch->capacity && !result.error;) {
        const char *row = dc_skip_line_breaks(result.next_row, end);
        if (row == end)
            break;
        result = parse_chunk(parser, dc_str_from_range(row, end), batch);
    }
    dc_convert_times(parser->schema, batch);
    return result;
}
