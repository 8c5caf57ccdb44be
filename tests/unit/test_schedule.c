/* Parsing of generated schematics, and superlayer detection. A schematic is the NPU compiler's text
 * dump: its input (source) graph, the tiled graph, and the run list of ops in execution order.
 * A tile is an op on the matrix unit (HMX). A superlayer is a sequence of tiles that need not wait
 * for the vector unit (HVX). A tag, as in "Conv@0@", is the index of an op's ONNX node. */
#include "support.h"

#include "htp/schematic.h"
#include "htp/superlayers.h"

#include <inttypes.h>
#include <unistd.h>

/* The source graph is Input -> Conv -> Gelu -> Add -> Mul. Node n has source id 0x10 + n. */
enum { UNTAGGED = 1, WEIGHTS, COEFFICIENTS, CONV = 0x10, GELU, ADD, MUL, NODE_COUNT = 4 };

/* A row of the run list. `dependencies` lists row numbers, which start at 1, as in "'#1','#3',". */
typedef struct {
    const char *name, *flags;
    uint32_t source_id;
    const char *dependencies;
} run_list_row;

#define OP(op_name, op_flags, id, rows)                                                            \
    {.name = (op_name), .flags = (op_flags), .source_id = (id), .dependencies = (rows)}
/* MOVE_EARLY starts an asynchronous op, MOVE_LATE waits for it, and NULL_EXEC is not executed. */
#define TILE(id, rows) OP("q::Conv", "'RESOURCE_HMX',", id, rows)
#define VECTOR(id, rows) OP("q::Softmax", "'FOR_HVX','MOVE_EARLY',", id, rows)
#define DMA(id, rows) OP("@Fill", "'FOR_DMA','MOVE_EARLY',", id, rows)
#define WAIT(id, rows) OP("@Fill", "'FOR_DMA','MOVE_LATE',", id, rows)
#define NO_OP(id, rows) OP("q::Concat", "'NULL_EXEC',", id, rows)

#define RUN_LIST(...)                                                                              \
    (const run_list_row[]){__VA_ARGS__}, DC_ARRAY_SIZE(((const run_list_row[]){__VA_ARGS__}))
#define APPEND_FORMAT(f, buffer, ...)                                                              \
    dc_buffer_append(buffer, dc_str_from_cstr(dc_format((f)->pool, __VA_ARGS__)))

static void append_op(fixture *f, dc_buffer *buffer, uint64_t id, const char *operation,
                      uint32_t input_id, const char *dims)
{
    APPEND_FORMAT(f, buffer,
                  "\t0x%016" PRIx64
                  ": {\n\t\t'operation':'%s',\n\t\t'inputs' : [\n\t\t\t(0x%x,0),\n"
                  "\t\t\t(0x%x,0),\n\t\t\t(0x%x,0),\n\t\t],\n\t\t'outputs' : [\t{\n\t\t\t'dtype': "
                  "'Float16', 'rank': 4,\n"
                  "\t\t\t\t'dims': [%s],\n\t\t\t},\n\t\t],\n\t},\n",
                  id, operation, input_id, WEIGHTS, COEFFICIENTS, dims);
}

static uint64_t get_op_id(const run_list_row *rows, size_t i)
{
    return (uint64_t)(1000 - i) << 32 | rows[i].source_id;
}

/* Each tile has 100 outputs, and a 3x3x3 kernel that is padded to 3x3x32. */
static void append_graphs(fixture *f, dc_buffer *buffer, const run_list_row *rows, size_t count)
{
    APPEND_FORMAT(f, buffer, "# summary\ngraph_before_optimization = {\n");
    append_op(f, buffer, UNTAGGED, "q::Input", 0, "1,4,7,3");
    append_op(f, buffer, WEIGHTS, "$Const", 0, "3,3,3,10");
    append_op(f, buffer, CONV, "q::QNN_Conv2d", UNTAGGED, "1,2,5,10");
    for (uint32_t id = GELU; id <= MUL; id++)
        append_op(f, buffer, id, "q::QNN_Other", id - 1, "1,2,5,10");
    APPEND_FORMAT(f, buffer,
                  "}\n# :::END:graph_before_optimization:::\ngraph_after_optimization = {\n");
    append_op(f, buffer, UNTAGGED, "q::Input", 0, "1,4,7,32");
    append_op(f, buffer, WEIGHTS, "$Const", 0, "3,3,32,10");
    append_op(f, buffer, COEFFICIENTS, "$Const", 0, "1,1,5,64");
    for (size_t i = 0; i < count; i++)
        if (strstr(rows[i].name, "Conv"))
            append_op(f, buffer, get_op_id(rows, i), rows[i].name, UNTAGGED, "1,2,5,10");
    APPEND_FORMAT(f, buffer, "}\n# :::END:graph_after_optimization:::\n");
}

static dc_str build_schematic(fixture *f, const run_list_row *rows, size_t count)
{
    dc_buffer buffer = {.pool = f->pool};
    append_graphs(f, &buffer, rows, count);
    APPEND_FORMAT(f, &buffer, "bandwidth_information = [\n");
    for (size_t i = 0; i < count; i++)
        if (!strstr(rows[i].flags, "LATE") && !strstr(rows[i].flags, "NULL") && *rows[i].flags)
            APPEND_FORMAT(f, &buffer,
                          "{\"opid\" : 0x%016" PRIx64 " , \"dram_read\": %d , \"dram_write\": 0 , "
                          "\"vtcm_read\": 900 , \"vtcm_write\": 100, \"is_dma\": 0},\n",
                          get_op_id(rows, i), strstr(rows[i].flags, "DMA") ? 50 : 0);
    APPEND_FORMAT(f, &buffer,
                  "]\nqnn_name_translations = {\n"
                  "0x0000000000000001: 'Transpose_token_7',\n"
                  "0x0000000000000010: '/stem/Conv@0@_token_9',\n"
                  "0x0000000000000011: 'it's \"odd\"',\n}\n0x1: '\\@1@_2',\n"
                  "0x0000000000000012: '@2@',\n"
                  "0x0000000000000013: 'Mul@3@/duplicated',\n"
                  "}\nqnn_graph_name = \"graph\"\nopdesc_map ={\n");
    for (size_t i = 0; i < count; i++)
        APPEND_FORMAT(f, &buffer,
                      "  '#%zu': opdesc( 0x%" PRIx64 ", \"%s\", ptr=0x0,%s\n      op_flags=(%s),\n"
                      "      mem_csts_in = ('#1',),\n      csts_in = (%s),\n  ),\n",
                      i + 1, get_op_id(rows, i), rows[i].name,
                      strstr(rows[i].flags, "NULL") ? "" : " runlist_pos = 0,", rows[i].flags,
                      rows[i].dependencies);
    APPEND_FORMAT(f, &buffer, "} # end of opdesc\n\n#####  End of OpInfoRegisry dump\n");
    return dc_buffer_get_str(&buffer);
}

static dc_str build_example(fixture *f)
{
    return build_schematic(
        f, RUN_LIST(DMA(UNTAGGED, ""), WAIT(UNTAGGED, "'#1',"), TILE(GELU, "'#2',"),
                    NO_OP(GELU, "'#3','#2',"), VECTOR(UNTAGGED, "'#4','#3',"),
                    OP("@Sync", "", UNTAGGED, ""),
                    OP("q::Conv", "'FOR_HMX','MOVE_EARLY',", MUL, "'#5',"),
                    OP("q::SlicePad", "'RESOURCE_HVX',", ADD, ""), OP("q::Top", "'X',", CONV, "")));
}

static decrest_status try_read_schematic(fixture *f, dc_str text, dc_schedule *schedule)
{
    return dc_schematic_read(f->pool, write_test_file(f, "s.bin", text), NODE_COUNT, '@', schedule,
                             &f->err);
}

static dc_str replace_first(fixture *f, dc_str text, const char *pattern, const char *replacement)
{
    dc_str suffix = text;
    assert_true(dc_str_skip_past(&suffix, pattern));
    dc_str prefix = dc_str_from_range(text.data, suffix.data - strlen(pattern));
    return dc_str_from_cstr(
        dc_format(f->pool, "%.*s%s%.*s", DC_STR_ARG(prefix), replacement, DC_STR_ARG(suffix)));
}

static void test_read_parses_units_nodes_and_dependencies(void **state)
{
    fixture *f = *state;
    static const struct {
        dc_htp_unit unit;
        bool is_async, has_node_tag;
        uint32_t node_index, dependency_count;
    } expected[] = {
        {DC_HTP_DMA, true, false, DC_NONE, 0},   {DC_HTP_WAIT, false, false, DC_NONE, 1},
        {DC_HTP_MATRIX, false, true, 1, 1},      {DC_HTP_VECTOR, true, false, 1, 2},
        {DC_HTP_WAIT, false, false, DC_NONE, 0}, {DC_HTP_MATRIX, true, true, 3, 1},
        {DC_HTP_VECTOR, false, true, 2, 0},      {DC_HTP_SCALAR, false, true, 0, 0},
    };
    dc_schedule schedule = {0};
    assert_ok(f, try_read_schematic(f, build_example(f), &schedule));
    assert_int_equal(schedule.ops.count, DC_ARRAY_SIZE(expected));
    for (size_t i = 0; i < DC_ARRAY_SIZE(expected); i++) {
        const dc_op *op = &schedule.ops.items[i];
        assert_int_equal(op->unit, expected[i].unit);
        assert_int_equal(op->is_async, expected[i].is_async);
        assert_int_equal(op->has_node_tag, expected[i].has_node_tag);
        assert_int_equal(op->node_index, expected[i].node_index);
        assert_int_equal(op->dependencies.count, expected[i].dependency_count);
    }
    assert_memory_equal(schedule.ops.items[3].dependencies.items, ((uint32_t[]){2, 1}), 8);
}

static void test_read_rejects_file_over_2_gb(void **state)
{
    fixture *f = *state;
    assert_int_equal(truncate(write_test_file(f, "s.bin", build_example(f)), 1L << 31), 0);
    assert_fails(f, dc_schematic_read(f->pool, "s.bin", 0, '@', &(dc_schedule){0}, &f->err),
                 DECREST_BAD_INPUT, "over 2 GB");
}

static void test_read_parses_macs_and_traffic(void **state)
{
    fixture *f = *state;
    dc_schedule schedule = {0}, quantized_schedule = {0};
    assert_ok(f, try_read_schematic(f, build_example(f), &schedule));
    const dc_op *ops = schedule.ops.items;
    assert_near(ops[2].macs, 28800, 0);
    assert_near(ops[2].useful_macs, 2700, 0);
    assert_near(ops[2].operand_bits, 16, 0);
    assert_near(ops[5].useful_macs, 28800, 0); /* too far from the Conv to be part of it */
    assert_near(ops[3].on_chip_bytes, 1000, 0);
    assert_near(ops[6].on_chip_bytes, 200, 0);
    assert_int_equal(schedule.tile_count, 2);
    assert_near(schedule.macs, 57600, 0);
    assert_near(schedule.dram_bytes, 50, 0);

    dc_str text =
        replace_first(f, build_example(f), "Float16', 'rank': 4,\n\t\t\t\t'dims': [1,4,7,32",
                      "QUInt8', 'dims': [1,4,7,32");
    assert_ok(f, try_read_schematic(f, text, &quantized_schedule));
    assert_near(quantized_schedule.ops.items[2].operand_bits, 8, 0);
    assert_true(quantized_schedule.ops.items[2].is_quantized);
    assert_false(ops[2].is_quantized);
}

static dc_op parse_op(fixture *f, dc_str text, size_t index)
{
    dc_schedule schedule = {0};
    assert_ok(f, try_read_schematic(f, text, &schedule));
    return schedule.ops.items[index];
}

static void test_tile_executes_complete_blocks_and_skips_zero_channels(void **state)
{
    fixture *f = *state;
    dc_str text = build_schematic(f, RUN_LIST(TILE(GELU, "")));
    dc_op op = parse_op(f, text, 0);
    assert_near(op.macs + op.block_adjustment_macs, 100 * 3 * 3 * 4, 0);
    assert_near(op.activation_term_count, 100 * 4, 0);

    op = parse_op(f, replace_first(f, text, "write\": 100", "write\": 2048"), 0);
    assert_near(op.macs + op.block_adjustment_macs, 1024 * 3 * 3 * 4, 0);

    /* 96 input channels and a kernel of depth 3 are a grouped Conv, whose padding is executed. */
    op = parse_op(f, replace_first(f, text, "[1,4,7,3]", "[1,4,7,96]"), 0);
    assert_near(op.block_adjustment_macs, 0, 0);
}

static void test_vector_conv_loads_one_operand_per_mac(void **state)
{
    fixture *f = *state;
    dc_str text =
        build_schematic(f, RUN_LIST(OP("q::ConvLayer_valid.dilated", "'FOR_HVX',", CONV, "")));
    assert_near(parse_op(f, text, 0).on_chip_bytes, 100 * 27 * 2 + 100, 0);
    text = replace_first(f, text, "dram_read\": 0", "dram_read\": 9000000");
    assert_near(parse_op(f, text, 0).dram_bytes, (10 + 10) * 27 * 2, 0);
}

static void test_vector_ops_are_classified_by_name(void **state)
{
    fixture *f = *state;
    dc_str text = build_schematic(f, RUN_LIST(VECTOR(ADD, "")));
    assert_int_equal(parse_op(f, text, 0).kernel_class, DC_KERNEL_SOFTMAX);
    assert_int_equal(
        parse_op(f, replace_first(f, text, "Softmax", "Transpose_impl"), 0).kernel_class,
        DC_KERNEL_LAYOUT);
    assert_int_equal(parse_op(f, replace_first(f, text, "Softmax", "Mul.fp16"), 0).kernel_class,
                     DC_KERNEL_GENERIC);
}

static void test_read_appends_second_graph(void **state)
{
    fixture *f = *state;
    dc_schedule schedule = {0};
    dc_superlayer_list superlayers;
    for (int i = 0; i < 2; i++)
        assert_ok(
            f, try_read_schematic(
                   f, build_schematic(f, RUN_LIST(TILE(CONV, ""), TILE(ADD, "'#1',"))), &schedule));
    assert_int_equal(schedule.graph_starts.count, 2);
    assert_int_equal(schedule.graph_starts.items[1], 2);
    assert_int_equal(schedule.ops.items[3].dependencies.items[0], 2);
    assert_ok(f, dc_superlayers_find(f->pool, &schedule, &superlayers, &f->err));
    assert_int_equal(superlayers.count, 2);
}

static void test_read_rejects_unknown_format(void **state)
{
    fixture *f = *state;
    static const char *const cases[][3] = {
        {"graph_before_optimization =", "x =", "graph_before_optimization"},
        {"END:graph_after", "x", "graph_after_optimization"},
        {"bandwidth_information", "x", "bandwidth_information"},
        {"bandwidth_information = [", "bandwidth_information = [\n]", "no rows"},
        {"qnn_name_translations", "x", "qnn_name_translations"},
        {"opdesc_map", "x", "opdesc_map"},
        {"\"vtcm_read\"", "\"x\"", "no bandwidth row"},
        {"'MOVE_LATE'", "'JOIN'", "no bandwidth row"},
        {"runlist_pos", "position", "op count differs"},
        {"[3,3,32,10]", "[]", "no shape"},
        {"Mul@3@", "Mul@4@", "node tag is out of range"},
        {"('#5',)", "('#8',)", "not an earlier op"},
        {"('#5',)", "('#80',)", "not an earlier op"},
        {"'#9':", "'#8':", "row id is a duplicate"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        dc_str text = replace_first(f, build_example(f), cases[i][0], cases[i][1]);
        assert_fails(f, try_read_schematic(f, text, &(dc_schedule){0}), DECREST_BAD_INPUT,
                     cases[i][2]);
    }
}

static void test_read_rejects_truncated_file(void **state)
{
    fixture *f = *state;
    dc_str text = build_example(f);
    for (size_t size = 0; size < text.size - 1; size += 7)
        assert_fails(f, try_read_schematic(f, (dc_str){text.data, size}, &(dc_schedule){0}),
                     DECREST_BAD_INPUT, "the file is truncated");
}

static void test_corrupt_file_never_yields_inconsistent_schedule(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 1000)) {
        static const char syntax_characters[] = "0123456789#@'(),]\n";
        dc_str text = build_example(f);
        for (int i = 0; i < 4; i++)
            ((char *)text.data)[dc_random_below(&f->random, (uint32_t)text.size)] =
                syntax_characters[dc_random_below(&f->random, sizeof syntax_characters)];
        dc_schedule schedule = {0};
        decrest_status status = try_read_schematic(f, text, &schedule);
        if (status == DECREST_BAD_INPUT)
            continue;
        assert_ok(f, status);
        assert_greater_than(schedule.ops.count, 0);
        for (uint32_t i = 0; i < schedule.ops.count; i++) {
            const dc_op *op = &schedule.ops.items[i];
            if (op->node_index != DC_NONE)
                assert_less_than(op->node_index, NODE_COUNT);
            for (uint32_t k = 0; k < op->dependencies.count; k++)
                assert_less_than(op->dependencies.items[k], i);
        }
    }
}

static void test_only_dependency_through_vector_op_ends_superlayer(void **state)
{
    fixture *f = *state;
    dc_str text = build_schematic(
        f, RUN_LIST(TILE(GELU, ""), VECTOR(GELU, "'#1',"), DMA(GELU, "'#1',"), TILE(ADD, "'#3',"),
                    TILE(CONV, ""), DMA(MUL, "'#2',"), TILE(MUL, "'#6',"), TILE(MUL, "'#2',")));
    dc_schedule schedule = {0};
    dc_superlayer_list superlayers;
    assert_ok(f, try_read_schematic(f, text, &schedule));
    assert_ok(f, dc_superlayers_find(f->pool, &schedule, &superlayers, &f->err));
    assert_int_equal(superlayers.count, 2);
    const dc_superlayer *first = &superlayers.items[0], *second = &superlayers.items[1];
    assert_int_equal(first->first_op_index, 0);
    assert_int_equal(first->last_op_index, 4);
    assert_int_equal(first->tile_count, 3);
    assert_int_equal(first->first_node_index, 0);
    assert_int_equal(first->last_node_index, 2);
    assert_near(first->macs, 3 * 28800, 0);
    assert_near(first->dram_bytes, 50, 0);
    assert_int_equal(second->first_op_index, 6);
    assert_int_equal(second->last_op_index, 7);
    assert_near(second->dram_bytes, 0, 0);
}

/* The reference implementation: whether any path back from `op_index` reaches, through a vector op,
 * a tile at or after `first_op_index`. */
static bool has_vector_path_to_tile(const dc_op *ops, uint32_t op_index, uint32_t first_op_index,
                                    bool has_passed_vector_op)
{
    const dc_op *op = &ops[op_index];
    if (op->unit == DC_HTP_MATRIX && op_index >= first_op_index && has_passed_vector_op)
        return true;
    for (uint32_t i = 0; i < op->dependencies.count; i++)
        if (has_vector_path_to_tile(ops, op->dependencies.items[i], first_op_index,
                                    has_passed_vector_op || op->unit == DC_HTP_VECTOR))
            return true;
    return false;
}

static void test_superlayers_match_reference_implementation(void **state)
{
    enum { OP_COUNT = 30 };
    fixture *f = *state;
    while (next_seed(f, 300)) {
        dc_op ops[OP_COUNT] = {{.unit = DC_HTP_MATRIX}};
        uint32_t dependencies[OP_COUNT][2];
        for (uint32_t i = 1; i < OP_COUNT; i++) {
            for (int k = 0; k < 2; k++)
                dependencies[i][k] = dc_random_below(&f->random, i);
            ops[i] = (dc_op){.unit = dc_random_below(&f->random, 3),
                             .dependencies = {dependencies[i], 1 + i % 2}};
        }
        dc_schedule schedule = {.ops = {.items = ops, .count = OP_COUNT}};
        dc_superlayer_list superlayers;
        assert_ok(f, dc_superlayers_find(f->pool, &schedule, &superlayers, &f->err));
        size_t index = 0;
        for (uint32_t i = 1; i < OP_COUNT; i++) {
            if (ops[i].unit == DC_HTP_MATRIX &&
                has_vector_path_to_tile(ops, i, superlayers.items[index].first_op_index, false)) {
                index++;
                assert_less_than(index, superlayers.count);
                assert_int_equal(superlayers.items[index].first_op_index, i);
            }
        }
        assert_int_equal(superlayers.count, index + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_read_parses_units_nodes_and_dependencies),
        TEST(test_read_rejects_file_over_2_gb),
        TEST(test_read_parses_macs_and_traffic),
        TEST(test_tile_executes_complete_blocks_and_skips_zero_channels),
        TEST(test_vector_conv_loads_one_operand_per_mac),
        TEST(test_vector_ops_are_classified_by_name),
        TEST(test_read_appends_second_graph),
        TEST(test_read_rejects_unknown_format),
        TEST(test_read_rejects_truncated_file),
        TEST(test_corrupt_file_never_yields_inconsistent_schedule),
        TEST(test_only_dependency_through_vector_op_ends_superlayer),
        TEST(test_superlayers_match_reference_implementation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
