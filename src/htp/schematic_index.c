#include "htp/schematic_index.h"

#include "base/number.h"

#include <stdlib.h>

enum { MAX_FILE_BYTES = INT32_MAX };

typedef struct {
    const char *start_delimiter, *end_delimiter; /* the delimiters of the section */
    const char *id_prefix, *id_suffix;           /* the delimiters of a row's id */
    bool (*parse_id)(dc_str *text, uint64_t *id);
} section_syntax;

/* In file order. The compiler does not escape op names, so each delimiter is as long as possible,
 * to avoid a match inside a name. */
static const section_syntax syntaxes[DC_SECTION_COUNT] = {
    {.start_delimiter = "\ngraph_before_optimization = {",
     .end_delimiter = "\n# :::END:graph_before",
     .id_prefix = "\n\t0x",
     .id_suffix = ": {",
     .parse_id = dc_consume_hex},
    {.start_delimiter = "\ngraph_after_optimization = {",
     .end_delimiter = "\n# :::END:graph_after",
     .id_prefix = "\n\t0x",
     .id_suffix = ": {",
     .parse_id = dc_consume_hex},
    {.start_delimiter = "\nbandwidth_information = [",
     .end_delimiter = "\n]",
     .id_prefix = "{\"opid\" : 0x",
     .id_suffix = " ,",
     .parse_id = dc_consume_hex},
    {.start_delimiter = "\nqnn_name_translations = {",
     .end_delimiter = "\n}\nqnn_graph_name = ",
     .id_prefix = "\n0x00000000",
     .id_suffix = ": '",
     .parse_id = dc_consume_hex},
    {.start_delimiter = "\nopdesc_map ={",
     .end_delimiter = "\n} # end of opdesc",
     .id_prefix = "\n  '#",
     .id_suffix = "': opdesc( 0x",
     .parse_id = dc_consume_uint},
};

static const char last_line[] = "#####  End of OpInfoRegisry dump"; /* sic */

static int compare_row_ids(const void *left, const void *right)
{
    const dc_schematic_row *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* A row extends to the start of the next. */
static decrest_status split_rows(dc_pool *pool, dc_str text, const section_syntax *syntax,
                                 dc_schematic_row_list *rows, decrest_error *err)
{
    while (dc_str_skip_past(&text, syntax->id_prefix)) {
        const char *start = text.data - strlen(syntax->id_prefix);
        uint64_t id;
        if (!syntax->parse_id(&text, &id) || !dc_str_consume_prefix(&text, syntax->id_suffix))
            continue;
        if (rows->count) {
            dc_str *previous = &rows->items[rows->count - 1].text;
            *previous = dc_str_from_range(previous->data, start);
        }
        DC_CHECK_ALLOC(DC_PUSH(pool, *rows, (dc_schematic_row){.id = id, .text = text}));
    }
    return DECREST_OK;
}

/* Advances *remaining past the section. */
static decrest_status index_section(dc_pool *pool, dc_schematic *schematic,
                                    dc_schematic_section section, dc_str *remaining,
                                    decrest_error *err)
{
    const section_syntax *syntax = &syntaxes[section];
    dc_schematic_row_list *rows = &schematic->sections[section];
    const char *start =
        dc_str_skip_past(remaining, syntax->start_delimiter) ? remaining->data : NULL;
    if (!start || !dc_str_skip_past(remaining, syntax->end_delimiter)) {
        const char *cause = dc_format(pool, "section \"%s\" is missing or unterminated",
                                      syntax->start_delimiter + 1);
        DC_CHECK_ALLOC(cause);
        return dc_schematic_fail(schematic, remaining->data, cause, err);
    }
    DC_TRY(split_rows(pool,
                      dc_str_from_range(start, remaining->data - strlen(syntax->end_delimiter)),
                      syntax, rows, err));
    if (!rows->count)
        return dc_schematic_fail(schematic, start, "the section has no rows", err);
    if (section != DC_SECTION_RUN_LIST)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_row_ids);
    return DECREST_OK;
}

decrest_status dc_schematic_build_index(dc_pool *pool, const char *path, dc_schematic *schematic,
                                        decrest_error *err)
{
    *schematic = (dc_schematic){0};
    DC_TRY(dc_file_map(pool, path, &schematic->file, err));
    if (schematic->file->bytes.size > MAX_FILE_BYTES)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the schedule is over 2 GB; partition the model into smaller models",
                       path);
    dc_str remaining = dc_str_trim(schematic->file->bytes);
    size_t last_line_size = strlen(last_line);
    if (remaining.size < last_line_size ||
        !dc_str_equal_cstr(dc_str_skip(remaining, remaining.size - last_line_size), last_line))
        return dc_schematic_fail(schematic, dc_str_skip(remaining, remaining.size).data,
                                 "the file is truncated", err);
    for (dc_schematic_section section = 0; section < DC_SECTION_COUNT; section++)
        DC_TRY(index_section(pool, schematic, section, &remaining, err));
    return DECREST_OK;
}

dc_str dc_schematic_find_row(const dc_schematic *schematic, dc_schematic_section section,
                             uint64_t id)
{
    const dc_schematic_row_list *rows = &schematic->sections[section];
    const dc_schematic_row *row = bsearch(&(dc_schematic_row){.id = id}, rows->items, rows->count,
                                          sizeof *row, compare_row_ids);
    return row ? row->text : (dc_str){0};
}
