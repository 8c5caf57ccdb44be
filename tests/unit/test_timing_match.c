/* Tests the mapping of profiler layer names to ONNX nodes. In open_model's notation, a node is
 * "Op inputs -> outputs @node_name". */
#include "support.h"

#include "onnx/editor.h"
#include "timing/timing.h"

#define UNMATCHED DC_NONE, DC_NONE

typedef struct {
    const char *name;
    uint32_t first_node, last_node;
} match_case;

/* Matches one layer per case. All layers have the same duration. */
static void check_matches(fixture *f, const dc_model *model, const match_case *cases, size_t count)
{
    dc_timed_run run = {
        .end_s = 1, .layers = DC_NEW(f->pool, dc_timed_layer, count), .layer_count = count};
    for (size_t i = 0; i < count; i++)
        run.layers[i] = (dc_timed_layer){.name = cases[i].name, .end_s = 1};
    double unmatched_fraction, unmatched_count = 0;
    dc_timings timings = {.runs = {.items = &run, .count = 1}};
    assert_ok(f, dc_timings_match(f->pool, &timings, model, &unmatched_fraction, &f->err));
    for (size_t i = 0; i < count; i++) {
        const dc_timed_layer *layer = &run.layers[i];
        if (layer->first_node != cases[i].first_node || layer->last_node != cases[i].last_node)
            fail_msg("%s: expected nodes %u to %u, got %u to %u", layer->name, cases[i].first_node,
                     cases[i].last_node, layer->first_node, layer->last_node);
        unmatched_count += cases[i].first_node == DC_NONE;
    }
    assert_near(unmatched_fraction, unmatched_count / (double)count, 0);
}

static void test_suffixes_and_prefixes_are_stripped(void **state)
{
    const dc_model *model =
        open_model(*state, "input x; Add x x -> sum @/Add; Add sum x -> b @/Add_1;"
                           "MatMul b b -> y @mm; output y");
    static const match_case cases[] = {
        {"/Add", 0, 0},
        {"/Add_1", 1, 1},
        {"/Add_2", 0, 0},
        {"/Add_1_2", 1, 1},
        {"/Add_1_kernel_time", 1, 1},
        {"/Add_token_1_2:OpId_24 (cycles)", 0, 0},
        {"mm/MatMulAddFusion_3", 2, 2},
        {"mm/MatMulScaleFusion//MatmulTransposeFusion/_kernel_time", 2, 2},
        {"mm/duplicated_token_4", 2, 2},
        {"fused mm_kernel_time", 2, 2},
        {"/Add@57@_1:OpId_3 (cycles)", 0, 0},
        {"sum", 0, 0},
        {"sum_bn_nchwc_kernel_time", 0, 0},
        {"sumReshape:OpId_9 (cycles)", 0, 0},
        {"x", UNMATCHED},
        {"mm2", UNMATCHED},
        {"mm/other", UNMATCHED},
        {"Add0", UNMATCHED},
        {"Input OpId_2 (cycles)", UNMATCHED},
        {"Transpose_token_7", UNMATCHED},
        {"_1", UNMATCHED},
        {"@", UNMATCHED},
    };
    check_matches(*state, model, cases, DC_ARRAY_SIZE(cases));
}

/* The file is not in topological order, and ONNX Runtime does not count the Constant. */
static void test_unnamed_nodes_match_by_op_and_position(void **state)
{
    const dc_model *model =
        open_model(*state, "input x; Constant -> c value=float32[1]; Tanh a -> y;"
                           "Add x c -> a; output y");
    static const match_case cases[] = {
        {"Tanh_0_kernel_time", 2, 2}, {"Add1:OpId_18 (cycles)", 1, 1}, {"Add0", UNMATCHED}};
    check_matches(*state, model, cases, DC_ARRAY_SIZE(cases));
}

static void test_module_matches_its_node_range(void **state)
{
    const dc_model *model = open_model(
        *state,
        "input x; weight w float32[1]; Identity w -> v @/blocks/blocks.3/blocks.3.10/Identity;"
        "Relu x -> a @/blocks/blocks.3/blocks.3.1/conv/conv.0/Relu;"
        "Relu a -> b @/blocks/blocks.3/blocks.3.1/Relu;"
        "Mul b v -> c @/blocks/blocks.3/blocks.3.10/Mul; Relu c -> y @/layers.0/act/Relu; output "
        "y");
    static const match_case cases[] = {
        {"blocks", 1, 3},          {"blocks.3", 1, 3},
        {"blocks.3.1", 1, 2},      {"blocks.3.1.conv.0", 1, 1},
        {"blocks.3.10", 3, 3},     {"_orig_mod.blocks.3.1", 1, 2},
        {"layers", 4, 4},          {"layers.0.act", 4, 4},
        {"blocks.3.2", UNMATCHED}, {"blocks.3.1.Relu", UNMATCHED},
        {"act", UNMATCHED},
    };
    check_matches(*state, model, cases, DC_ARRAY_SIZE(cases));
}

static void test_module_path_is_read_from_node_metadata(void **state)
{
    fixture *f = *state;
    static const char *const scopes[] = {"['', 'blocks.1', 'blocks.1.act', 'relu']",
                                         "['', 'blocks.1', 'relu_1']",
                                         "['', 'blocks.10', 'relu_2']"};
    const dc_model *model =
        open_model(f, "input x; Relu x -> a @n0; Relu a -> b @n1; Relu b -> y @n2; output y");
    dc_model_editor editor = dc_editor_create(f->pool, model);
    for (size_t i = 0; i < DC_ARRAY_SIZE(scopes); i++) {
        dc_buffer node = {.pool = f->pool};
        dc_buffer_append(&node, model->nodes.items[i].message);
        dc_string_entry_put(&node, DC_NODE_METADATA, "pkg.torch.onnx.name_scopes",
                            dc_str_from_cstr(scopes[i]));
        dc_editor_replace_field(&editor, &editor.graph_fields, model->nodes.items[i].field_index,
                                &node);
    }
    assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
    static const match_case cases[] = {{"blocks", 0, 2},       {"blocks.1", 0, 1},
                                       {"blocks.1.act", 0, 0}, {"blocks.10", 2, 2},
                                       {"n1", 1, 1},           {"relu", UNMATCHED}};
    check_matches(f, model, cases, DC_ARRAY_SIZE(cases));
}

/* A stage is a range of consecutive nodes that `decrest run` executes and traces as one unit. */
static void test_stage_matches_its_named_node_range(void **state)
{
    fixture *f = *state;
    const dc_model *model =
        open_model(f, "input x; Relu x -> a @p; Relu a -> b @q; Relu b -> y @r; output y");
    write_test_file(
        f, "trace.json",
        BYTES("[{\"name\":\"s0\",\"ph\":\"X\",\"ts\":0,\"dur\":3e6,\"args\":{\"request\":0,"
              "\"first_node\":\"p\",\"last_node\":\"q\"}},"
              "{\"name\":\"s1\",\"ph\":\"X\",\"ts\":3e6,\"dur\":1e6,\"args\":{\"request\":0,"
              "\"first_node\":\"r\",\"last_node\":\"gone\"}}]"));
    dc_timings timings;
    double unmatched_fraction;
    assert_ok(f, dc_timings_read(f->pool, "trace.json", NULL, &timings, &f->err));
    assert_ok(f, dc_timings_match(f->pool, &timings, model, &unmatched_fraction, &f->err));
    const dc_timed_layer *layers = timings.runs.items->layers;
    assert_int_equal(layers[0].first_node, 0);
    assert_int_equal(layers[0].last_node, 1);
    assert_int_equal(layers[1].first_node, DC_NONE);
    assert_near(unmatched_fraction, 0.25, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_suffixes_and_prefixes_are_stripped),
        TEST(test_unnamed_nodes_match_by_op_and_position),
        TEST(test_module_matches_its_node_range),
        TEST(test_module_path_is_read_from_node_metadata),
        TEST(test_stage_matches_its_named_node_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
