#include "htp/schematic.h"

#include "base/number.h"
#include "htp/schematic_cost.h"
#include "htp/tagged_model.h"

/* Rows are numbered from 1, and ops that the compiler removes late leave gaps. */
enum { MAX_IDS_PER_ROW = 8 };

/* What a dependency on one row of the run list resolves to: the row's op or, if the row is not
 * executed, the row's own dependencies. */
typedef struct {
    bool is_parsed;
    uint32_t op_index;          /* DC_NONE for a row that is not in the schedule */
    dc_index_span dependencies; /* empty unless `op_index` is DC_NONE */
} row_target;

typedef struct {
    dc_pool *result_pool, *scratch_pool;
    dc_schematic schematic;
    size_t node_count;
    char tag_delimiter;
    dc_schedule *schedule;
    row_target *targets; /* by row id */
    size_t target_count;
    dc_index_list dependencies; /* of the current row */
    uint64_t *last_dependents;  /* by op of this graph: the id of its last dependent row, plus 1 */
    uint32_t first_op_index;
    size_t executed_count;
} schematic_reader;

/* HMX is the matrix unit, and HVX the vector unit. An asynchronous op has two rows: the flag
 * MOVE_EARLY marks its start, and MOVE_LATE the wait for its end. */
static dc_htp_unit classify_unit(dc_str name, dc_str flags)
{
    if (dc_str_contains(flags, "MOVE_LATE") || dc_str_equal_cstr(name, "@Sync"))
        return DC_HTP_WAIT;
    if (dc_str_contains(flags, "_HMX"))
        return DC_HTP_MATRIX;
    if (dc_str_contains(flags, "_HVX"))
        return DC_HTP_VECTOR;
    return dc_str_contains(flags, "_DMA") ? DC_HTP_DMA : DC_HTP_SCALAR;
}

/* Sets op->node_index from the tag in its source op's name, or else from its last dependency that
 * has a node. */
static decrest_status resolve_node(const schematic_reader *reader, uint32_t source_id, dc_op *op,
                                   decrest_error *err)
{
    dc_str name = dc_schematic_find_row(&reader->schematic, DC_SECTION_SOURCE_NAMES, source_id);
    uint64_t node_index;
    op->has_node_tag = dc_parse_node_tag(name, reader->tag_delimiter, &node_index);
    if (op->has_node_tag && node_index >= reader->node_count)
        return dc_schematic_fail(&reader->schematic, name.data, "the node tag is out of range",
                                 err);
    op->node_index = op->has_node_tag ? (uint32_t)node_index : DC_NONE;

    const dc_op *ops = reader->schedule->ops.items;
    for (uint32_t i = 0, latest_index = 0; !op->has_node_tag && i < op->dependencies.count; i++) {
        uint32_t dependency = op->dependencies.items[i];
        if (dependency >= latest_index && ops[dependency].node_index != DC_NONE) {
            op->node_index = ops[dependency].node_index;
            latest_index = dependency;
        }
    }
    return DECREST_OK;
}

static row_target *find_target(const schematic_reader *reader, uint64_t row_id)
{
    return row_id < reader->target_count ? &reader->targets[row_id] : NULL;
}

/* Ignores a duplicate. Returns false when out of memory. */
static bool add_dependency(schematic_reader *reader, const dc_schematic_row *row, uint32_t op_index)
{
    uint64_t *last_dependent = &reader->last_dependents[op_index - reader->first_op_index];
    bool is_duplicate = *last_dependent == row->id + 1;
    *last_dependent = row->id + 1;
    return is_duplicate || DC_PUSH(reader->scratch_pool, reader->dependencies, op_index);
}

/* "csts_in" lists a row's data dependencies. The space before it excludes "mem_csts_in", which only
 * orders the reuse of memory, and which the run list's waits already enforce. */
static decrest_status parse_dependencies(schematic_reader *reader, const dc_schematic_row *row,
                                         dc_index_span *dependencies, decrest_error *err)
{
    dc_str dependency_text = dc_schematic_find_field(row->text, " csts_in = (", ')');
    reader->dependencies.count = 0;
    for (dc_str_consume_token(&dependency_text, '#'); dependency_text.size;
         dc_str_consume_token(&dependency_text, '#')) {
        uint64_t id;
        const row_target *target =
            dc_consume_uint(&dependency_text, &id) ? find_target(reader, id) : NULL;
        if (!target || !target->is_parsed)
            return dc_schematic_fail(&reader->schematic, dependency_text.data,
                                     "the dependency is not an earlier op", err);
        if (target->op_index != DC_NONE)
            DC_CHECK_ALLOC(add_dependency(reader, row, target->op_index));
        for (uint32_t i = 0; i < target->dependencies.count; i++)
            DC_CHECK_ALLOC(add_dependency(reader, row, target->dependencies.items[i]));
    }
    dependencies->count = (uint32_t)reader->dependencies.count;
    if (dependencies->count)
        DC_CHECK_ALLOC(dependencies->items =
                           dc_pool_copy(reader->result_pool, reader->dependencies.items,
                                        dependencies->count, sizeof(uint32_t)));
    return DECREST_OK;
}

static decrest_status add_op(schematic_reader *reader, dc_str row, dc_index_span dependencies,
                             decrest_error *err)
{
    dc_str name = dc_schematic_find_field(row, "\"", '"');
    dc_str flags = dc_schematic_find_field(row, "op_flags=(", ')');
    dc_op op = {.unit = classify_unit(name, flags),
                .is_async = dc_str_contains(flags, "MOVE_EARLY"),
                .dependencies = dependencies};
    uint64_t id;
    if (!dc_consume_hex(&row, &id))
        return dc_schematic_fail(&reader->schematic, row.data, "the op has no id", err);
    const char *cause =
        op.unit == DC_HTP_WAIT ? NULL : dc_schematic_parse_cost(&reader->schematic, id, name, &op);
    if (cause)
        return dc_schematic_fail(&reader->schematic, row.data, cause, err);
    DC_TRY(resolve_node(reader, (uint32_t)id, &op, err));

    DC_CHECK_ALLOC(DC_PUSH(reader->result_pool, reader->schedule->ops, op));
    reader->executed_count += op.unit != DC_HTP_WAIT;
    reader->schedule->tile_count += op.unit == DC_HTP_MATRIX;
    reader->schedule->macs += op.macs;
    reader->schedule->dram_bytes += op.dram_bytes;
    return DECREST_OK;
}

static decrest_status parse_row(schematic_reader *reader, const dc_schematic_row *row,
                                decrest_error *err)
{
    row_target *target = find_target(reader, row->id);
    if (!target || target->is_parsed)
        return dc_schematic_fail(&reader->schematic, row->text.data,
                                 "the row id is a duplicate or out of range", err);
    dc_index_span dependencies = {0};
    DC_TRY(parse_dependencies(reader, row, &dependencies, err));

    dc_str remaining = row->text;
    if (!dc_str_contains(dc_str_consume_token(&remaining, '\n'), "runlist_pos")) {
        *target =
            (row_target){.is_parsed = true, .op_index = DC_NONE, .dependencies = dependencies};
        return DECREST_OK;
    }
    *target = (row_target){.is_parsed = true, .op_index = (uint32_t)reader->schedule->ops.count};
    return add_op(reader, row->text, dependencies, err);
}

static decrest_status read_graph(schematic_reader *reader, const char *path, decrest_error *err)
{
    dc_schedule *schedule = reader->schedule;
    DC_TRY(dc_schematic_build_index(reader->scratch_pool, path, &reader->schematic, err));
    const dc_schematic_row_list *rows = &reader->schematic.sections[DC_SECTION_RUN_LIST];
    reader->target_count = rows->count * MAX_IDS_PER_ROW + 1;
    reader->first_op_index = (uint32_t)schedule->ops.count;
    DC_CHECK_ALLOC(reader->targets =
                       DC_NEW(reader->scratch_pool, row_target, reader->target_count));
    DC_CHECK_ALLOC(reader->last_dependents = DC_NEW(reader->scratch_pool, uint64_t, rows->count));
    DC_CHECK_ALLOC(DC_RESERVE(reader->result_pool, schedule->ops, rows->count));
    DC_CHECK_ALLOC(DC_PUSH(reader->result_pool, schedule->graph_starts, reader->first_op_index));
    for (size_t i = 0; i < rows->count; i++)
        DC_TRY(parse_row(reader, &rows->items[i], err));
    if (reader->executed_count != reader->schematic.sections[DC_SECTION_TRAFFIC].count)
        return dc_schematic_fail(&reader->schematic, rows->items[0].text.data,
                                 "the executed op count differs from the bandwidth row count", err);
    return DECREST_OK;
}

decrest_status dc_schematic_read(dc_pool *pool, const char *path, size_t node_count,
                                 char tag_delimiter, dc_schedule *schedule, decrest_error *err)
{
    schematic_reader reader = {.result_pool = pool,
                               .scratch_pool = dc_pool_new(pool),
                               .node_count = node_count,
                               .tag_delimiter = tag_delimiter,
                               .schedule = schedule};
    DC_CHECK_ALLOC(reader.scratch_pool);
    decrest_status status = read_graph(&reader, path, err);
    dc_pool_free(reader.scratch_pool);
    return status;
}
