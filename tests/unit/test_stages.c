/* Partitioning a model into stages (consecutive node ranges), shape inference and subgraph
 * extraction. */
#include "support.h"

#include "onnx/stages.h"
#include "onnx/subgraph.h"
#include "ort/shapes.h"

#define PREAMBLE "input x float32[8,8]; weight w float32[8,8]; output y;"

/* Returns the model's ops in order, with "|" at each stage boundary. */
static const char *format_stages(fixture *f, const char *description)
{
    const dc_model *model = open_model(f, description);
    const dc_type *types;
    dc_stages stages;
    dc_string_list tokens = {0};
    assert_ok(f, dc_types_infer(f->pool, model, &types, &f->err));
    assert_ok(f, dc_stages_find(f->pool, model, types, &stages, &f->err));
    assert_at_most(stages.count, DC_MAX_STAGES);
    assert_int_equal(stages.bounds[stages.count], model->nodes.count);
    for (uint32_t stage = 0; stage < stages.count; stage++) {
        if (stage > 0)
            assert_true(DC_PUSH(f->pool, tokens, "|"));
        for (uint32_t n = stages.bounds[stage]; n < stages.bounds[stage + 1]; n++)
            assert_true(DC_PUSH(f->pool, tokens, dc_str_copy(f->pool, model->nodes.items[n].op)));
    }
    return dc_join_strings(f->pool, DC_STRINGS(tokens), " ");
}

static void test_cuts_precede_layers_and_isolate_softmax(void **state)
{
    assert_string_equal(format_stages(*state,
                                      PREAMBLE "MatMul x w -> a; Relu a -> b; MatMul b w -> c;"
                                               "Softmax c -> d; Add d b -> y"),
                        "MatMul Relu | MatMul | Softmax | Add");
}

/* dc_types_infer works in slices of 4096 nodes. */
static void test_types_are_inferred_across_slices(void **state)
{
    fixture *f = *state;
    dc_string_list lines = {0};
    assert_true(
        DC_PUSH(f->pool, lines, "input t0 float32[2,3]; Relu t0 -> early; Shape early -> s"));
    for (int i = 0; i < 4200; i++)
        assert_true(DC_PUSH(f->pool, lines, dc_format(f->pool, "Tanh t%d -> t%d", i, i + 1)));
    assert_true(DC_PUSH(f->pool, lines,
                        "Transpose t4200 -> transposed; Reshape transposed s -> y; output y"));
    const dc_model *model = open_model(f, dc_join_strings(f->pool, DC_STRINGS(lines), ";"));
    const dc_type *types;
    assert_ok(f, dc_types_infer(f->pool, model, &types, &f->err));
    for (size_t t = 0; t < model->tensors.count; t++) {
        dc_str name = model->tensors.items[t].name;
        assert_string_equal(dc_type_format(f->pool, &types[t]),
                            dc_str_equal_cstr(name, "s")            ? "int64[2]"
                            : dc_str_equal_cstr(name, "transposed") ? "float32[3,2]"
                                                                    : "float32[2,3]");
    }
}

static void test_trailing_dead_nodes_join_last_stage(void **state)
{
    assert_string_equal(
        format_stages(*state, PREAMBLE
                      "MatMul x w -> a; MatMul a w -> y; MatMul y w -> b; MatMul b w -> c"),
        "MatMul | MatMul MatMul MatMul");
}

static void test_decomposed_gelu_is_one_stage(void **state)
{
    assert_string_equal(format_stages(*state, PREAMBLE
                                      "MatMul x w -> a; Div a w -> b; Erf b -> c;"
                                      "Add c w -> d; Mul a d -> e; Mul e w -> g; Relu g -> y"),
                        "MatMul | Div Erf Add Mul Mul | Relu");
}

static void test_shape_and_random_tensors_do_not_cross_stages(void **state)
{
    assert_string_equal(format_stages(*state,
                                      PREAMBLE "Shape x -> s; MatMul x w -> a; MatMul a w -> b;"
                                               "Reshape b s -> c; MatMul c w -> y"),
                        "Shape MatMul MatMul Reshape | MatMul");
    assert_string_equal(format_stages(*state,
                                      PREAMBLE "RandomNormal -> r shape=8,8; MatMul x r -> a;"
                                               "MatMul a r -> y"),
                        "RandomNormal MatMul MatMul");
}

static void test_quantized_op_stays_with_its_qdq_nodes(void **state)
{
    assert_string_equal(
        format_stages(*state, PREAMBLE
                      "weight s float32[]; MatMul x w -> a; QuantizeLinear a s -> q;"
                      "DequantizeLinear q s -> b; MatMul b w -> c; QuantizeLinear c s -> y"),
        "MatMul QuantizeLinear | DequantizeLinear MatMul QuantizeLinear");
}

static void test_dead_softmax_is_not_isolated(void **state)
{
    assert_string_equal(format_stages(*state, PREAMBLE "MatMul x w -> y; Softmax x -> unused"),
                        "MatMul Softmax");
}

static void test_stage_count_is_limited(void **state)
{
    fixture *f = *state;
    for (int layer_count = 15; layer_count < 45; layer_count += 2) {
        const char *text = PREAMBLE "Relu x -> t0;";
        for (int i = 0; i < layer_count; i++)
            text = dc_format(f->pool, "%s MatMul t%d w -> m%d; Softmax m%d -> t%d;", text, i, i, i,
                             i + 1);
        assert_contains(format_stages(f, dc_format(f->pool, "%s Relu t%d -> y", text, layer_count)),
                        "|");
    }
}

static void test_subgraph_has_only_required_nodes_and_weights(void **state)
{
    fixture *f = *state;
    const dc_model *subgraph, *model = open_model(f, PREAMBLE "weight big float32[8,512];"
                                                              "MatMul x w -> a; Relu a -> b;"
                                                              "Add a b -> c; MatMul c big -> y");
    dc_index_list outputs;
    assert_ok(f, dc_node_range_list_outputs(f->pool, model, 0, 2, &outputs, &f->err));
    assert_int_equal(outputs.count, 2);

    dc_type square = {.element = DC_FLOAT32, .rank = 2, .dims = {8, 8}};
    dc_tensor_info_list inputs;
    dc_tensor_info_list boundary = {.items = (dc_tensor_info[]){{"a", square}, {"b", square}},
                                    .count = 2};
    assert_ok(
        f, dc_model_extract_subgraph(f->pool, model, &boundary, STRINGS("c"), &subgraph, &f->err));
    assert_ok(f, dc_model_list_inputs(f->pool, subgraph, &inputs, &f->err));
    assert_int_equal(subgraph->nodes.count, 1);
    assert_int_equal(inputs.count, 2);
    assert_string_equal(inputs.items[0].name, "a");
    assert_less_than(dc_model_estimate_weight_bytes(subgraph), 256);
    assert_greater_than(dc_model_estimate_weight_bytes(model), 16384);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_cuts_precede_layers_and_isolate_softmax),
        TEST(test_types_are_inferred_across_slices),
        TEST(test_trailing_dead_nodes_join_last_stage),
        TEST(test_decomposed_gelu_is_one_stage),
        TEST(test_shape_and_random_tensors_do_not_cross_stages),
        TEST(test_quantized_op_stays_with_its_qdq_nodes),
        TEST(test_dead_softmax_is_not_isolated),
        TEST(test_stage_count_is_limited),
        TEST(test_subgraph_has_only_required_nodes_and_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
