/* The sections of a schematic (the NPU compiler's text dump of one graph), split into rows that are
 * parsed on demand. A source id identifies an op of the compiler's input graph, and an op id
 * identifies an op after tiling. */
#ifndef DC_HTP_SCHEMATIC_INDEX_H
#define DC_HTP_SCHEMATIC_INDEX_H

#include "base/file.h"
#include "base/options.h"

typedef enum {
    DC_SECTION_SOURCE_OPS,   /* by source id: the graph that ONNX Runtime passed to the compiler */
    DC_SECTION_TILED_OPS,    /* by op id, whose low 32 bits are a source id */
    DC_SECTION_TRAFFIC,      /* by op id: the memory traffic of each executed op */
    DC_SECTION_SOURCE_NAMES, /* by source id */
    DC_SECTION_RUN_LIST,     /* in execution order; dependencies refer to a row by its id */
    DC_SECTION_COUNT,
} dc_schematic_section;

typedef struct {
    uint64_t id;
    dc_str text; /* what follows the id */
} dc_schematic_row;

typedef DC_LIST(dc_schematic_row) dc_schematic_row_list;

typedef struct {
    const dc_file *file;
    dc_schematic_row_list sections[DC_SECTION_COUNT];
} dc_schematic;

decrest_status dc_schematic_build_index(dc_pool *pool, const char *path, dc_schematic *schematic,
                                        decrest_error *err);

/* Returns the text of row `id`, or an empty string. `section` must not be DC_SECTION_RUN_LIST. */
dc_str dc_schematic_find_row(const dc_schematic *schematic, dc_schematic_section section,
                             uint64_t id);

/* Returns the text of `row` between `key` and the next `end`, or an empty string. */
static inline dc_str dc_schematic_find_field(dc_str row, const char *key, char end)
{
    return dc_str_skip_past(&row, key) ? dc_str_consume_token(&row, end) : (dc_str){0};
}

/* Reports a parse error at `position`, a pointer into the file. */
#define dc_schematic_fail(schematic, position, cause, err)                                         \
    dc_fail(err, DECREST_BAD_INPUT,                                                                \
            "%s: byte %td: %s; the schedule is corrupt or has an unknown format, so "              \
            "compile again with %s, or with the pinned version of onnxruntime-qnn",                \
            (schematic)->file->path, (position) - (schematic)->file->bytes.data, cause,            \
            DC_OPTION(no_cache))

#endif
