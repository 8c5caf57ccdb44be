/* Reading, indexing and saving a model. */
#include "support.h"

#include "onnx/signature.h"
#include "onnx/weights.h"
#include "onnx/write.h"

static void assert_rejected(fixture *f, dc_str bytes, const char *expected_message)
{
    const dc_model *model;
    assert_fails(f, try_open_model(f, bytes, &model), DECREST_BAD_INPUT, expected_message);
}

static const char *format_tensor_names(fixture *f, const dc_model *model, dc_index_span indices)
{
    const char *names = "";
    for (uint32_t i = 0; i < indices.count; i++)
        names = dc_format(f->pool, "%s%.*s ", names,
                          DC_STR_ARG(model->tensors.items[indices.items[i]].name));
    return names;
}

/* Asserts that the nodes are sorted, and that each tensor's producer and consumers match them. */
static void assert_index_is_consistent(const dc_model *model)
{
    uint32_t *consumer_counts = test_calloc(model->tensors.count + 1, sizeof *consumer_counts);
    for (uint32_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        for (uint32_t i = 0; i < node->dependencies.count; i++) {
            const dc_tensor *dependency = &model->tensors.items[node->dependencies.items[i]];
            if (dependency->producer != DC_NONE)
                assert_less_than(dependency->producer, n);
            uint32_t consumer_index = consumer_counts[node->dependencies.items[i]]++;
            assert_int_equal(dependency->consumers.items[consumer_index], n);
        }
        for (uint32_t i = 0; i < node->outputs.count; i++) {
            const dc_tensor *output = dc_node_get_output(model, node, i);
            if (output)
                assert_int_equal(output->producer, n);
        }
    }
    for (size_t t = 0; t < model->tensors.count; t++)
        assert_int_equal(consumer_counts[t], model->tensors.items[t].consumers.count);
    test_free(consumer_counts);
}

static void test_random_graphs_are_sorted_topologically(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 100)) {
        const char *lines[42] = {"input t0"};
        uint32_t count = 1 + dc_random_below(&f->random, 40);
        for (uint32_t i = 1; i <= count; i++) {
            uint32_t a = dc_random_below(&f->random, i), b = dc_random_below(&f->random, i);
            lines[i] = dc_format(f->pool,
                                 i % 3 ? "Add t%u t%u -> t%u @n%u"
                                       : "If t%u body={ output t%u } -> t%u @n%u",
                                 a, b, i, i);
        }
        decrest_strings statements = {lines, count + 1};
        const dc_model *model = open_model(f, dc_join_strings(f->pool, statements, ";"));
        assert_bytes(serialize_model(f, model), read_test_file(f, "model.onnx"));

        for (uint32_t i = count; i > 0; i--) {
            uint32_t swap_index = dc_random_below(&f->random, i + 1);
            const char *line = lines[i];
            lines[i] = lines[swap_index];
            lines[swap_index] = line;
        }
        model = open_model(f, dc_join_strings(f->pool, statements, ";"));
        assert_int_equal(model->nodes.count, count);
        assert_index_is_consistent(model);
        assert_ok(f, try_open_model(f, serialize_model(f, model), &model));
        for (uint32_t n = 0; n < count; n++)
            assert_int_equal(model->nodes.items[n].field_index, n);
    }
}

static void test_save_preserves_unknown_fields(void **state)
{
    fixture *f = *state;
    /* Field 1000, in each of the four wire types. */
    dc_str unknown_fields = BYTES("\xc0\x3e\x07\xc1\x3e--------\xc2\x3e\x02hi\xc5\x3e----");
    const dc_model *model = open_model(f, "input x; Relu x -> y @relu");
    dc_buffer node = {.pool = f->pool}, graph = node, file = node;
    dc_buffer_append(&node, model->nodes.items[0].message);
    dc_buffer_append(&node, unknown_fields);
    dc_wire_put_message(&graph, DC_GRAPH_NODE, &node);
    dc_wire_put_except(&graph, model->fields.items[1].payload, DC_GRAPH_NODE);
    dc_buffer_append(&graph, unknown_fields);
    dc_wire_put_except(&file, serialize_model(f, model), DC_MODEL_GRAPH);
    dc_wire_put_message(&file, DC_MODEL_GRAPH, &graph);
    dc_buffer_append(&file, unknown_fields);

    assert_ok(f, try_open_model(f, dc_buffer_get_str(&file), &model));
    dc_outputs outputs = {.pool = f->pool};
    assert_ok(f,
              dc_model_save(&outputs, model, write_test_file(f, "out/m.onnx", BYTES("")), &f->err));
    assert_ok(f, dc_outputs_commit(&outputs, &f->err));
    assert_bytes(read_test_file(f, "out/m.onnx"), dc_buffer_get_str(&file));
    assert_string_equal(list_directory(f, "out"), "m.onnx");
}

static void test_open_rejects_invalid_graphs(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *description, *expected_message;
    } cases[] = {
        {"Relu a -> a", "\"a\" depends on itself"},
        {"Relu a -> b; Relu b -> c; Relu c -> a", "depends on itself"},
        {"input c; If c -> a body={ output b }; Relu a -> b", "depends on itself"},
        {"input x; Relu x -> y; Abs x -> y", "\"y\" is defined twice"},
        {"input x; Split x -> y y", "\"y\" is defined twice"},
        {"input x; weight w int8[1]; Relu x -> w", "\"w\" is defined twice"},
        {"Relu x -> y", "\"x\" is undefined"},
        {"input x; output y", "\"y\" is undefined"},
        {"input c; If c -> y a={ Relu c -> t } b={ output t }", "\"t\" is undefined"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_rejected(f, build_test_model(f, cases[i].description), cases[i].expected_message);
}

static void test_open_diagnoses_unsupported_files(void **state)
{
    fixture *f = *state;
    assert_rejected(f, BYTES(""), "an empty file");
    assert_rejected(f, BYTES("<html>"), "not an ONNX model");
    assert_rejected(f, BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
    assert_rejected(f, BYTES("\x1c\0\0\0TFL3"), "TensorFlow Lite");
    assert_rejected(f, BYTES("\x08\x08\x3a\x00"), "imports no opset");
    assert_rejected(f, BYTES("\x08\x08\x3a\x00\x42\x02\x10\x0a"), "opset 10 is too old");
    /* A node field has the varint wire type. */
    assert_rejected(f, BYTES("\x08\x08\x3a\x02\x08\x01\x42\x02\x10\x0b"), "byte 4 of 10");
}

static void test_subgraphs_capture_outer_scope_tensors(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_model(
        f, "input c; input a; input b; input d; input e; weight w int8[1];"
           "Loop _ c -> y body={ input a; weight b int8[1]; Clip a _ b -> t;"
           "    If t -> u then={ Sum a d t -> e; output e } else={ output w }; Abs e -> v }");
    const dc_node *loop = find_producer(model, "y");
    assert_string_equal(format_tensor_names(f, model, loop->dependencies), "c d w e ");
    assert_null(dc_node_get_input(model, loop, 0));
    assert_ptr_equal(dc_node_get_input(model, loop, 1), find_tensor(model, "c"));
    assert_null(dc_node_get_input(model, loop, 2));
}

static void test_constants_and_outputs_are_marked(void **state)
{
    const dc_model *model = open_model(*state, "input x; input w; weight w int8[1]; output y;"
                                               "Constant -> c; Add w c -> k; Add x k -> y");
    assert_true(find_tensor(model, "k")->is_constant);
    assert_false(find_tensor(model, "k")->is_output);
    assert_false(find_tensor(model, "y")->is_constant);
    assert_true(find_tensor(model, "y")->is_output);
}

static void test_subgraph_depth_is_limited(void **state)
{
    fixture *f = *state;
    const char *nested_graph = "output x";
    for (int i = 0; i < DC_MAX_SUBGRAPH_DEPTH; i++)
        nested_graph = dc_format(f->pool, "If -> y body={ %s }", nested_graph);
    const dc_model *model = open_model(f, dc_format(f->pool, "input x; %s", nested_graph));
    assert_string_equal(format_tensor_names(f, model, find_producer(model, "y")->dependencies),
                        "x ");
    assert_rejected(
        f, build_test_model(f, dc_format(f->pool, "input x; If -> y body={ %s }", nested_graph)),
        "nest over 32 deep");
}

static void test_nodes_get_unique_names(void **state)
{
    fixture *f = *state;
    const dc_model *model =
        open_model(f, "input x; Relu x -> a; Abs a -> b @duplicate; Abs b -> c @duplicate;"
                      "Abs c -> d @Relu:a; Constant -> k");
    static const char *const names[] = {"Relu:a:0", "duplicate", "duplicate:c", "Relu:a", ""};
    assert_ok(f, try_open_model(f, serialize_model(f, model), &model));
    for (size_t i = 0; i < DC_ARRAY_SIZE(names); i++)
        assert_text(model->nodes.items[i].name, names[i]);
}

static void test_layer_name_is_module_path(void **state)
{
    fixture *f = *state;
    dc_buffer message = {.pool = f->pool};
    dc_node node = {.name = dc_str_from_cstr("node_7")};
    assert_text(dc_node_get_layer_name(&node), "node_7");
    dc_string_entry_put(&message, DC_NODE_METADATA, "pkg.torch.onnx.name_scopes",
                        dc_str_from_cstr("['', 'blocks', 'blocks.0.conv', 'conv2d_3']"));
    node.message = dc_buffer_get_str(&message);
    assert_text(dc_node_get_layer_name(&node), "blocks.0.conv");
}

/* Has a dynamic dimension, external data, unsorted nodes, an omitted input and a subgraph. */
static dc_str build_mixed_model(fixture *f)
{
    write_test_file(f, "w.bin", BYTES("01234567"));
    return build_test_model(
        f, "input x float32[n,2]; weight w int8[4]<w.bin:2:4; weight v int8[2];"
           "Add b w -> c; Constant -> k value=int8[2]<w.bin; Clip x _ v -> a @clip;"
           "If a -> b then={ weight u int8[1]<w.bin:7; Add k u -> t; output t };"
           "output c");
}

static void test_open_rejects_every_truncation(void **state)
{
    fixture *f = *state;
    dc_str original_bytes = build_mixed_model(f);
    while (next_seed(f, (uint32_t)original_bytes.size))
        assert_rejected(f, (dc_str){original_bytes.data, f->seed - 1}, "model.onnx: ");
}

static void test_corrupt_model_is_rejected_or_consistent(void **state)
{
    fixture *f = *state;
    dc_str original_bytes = build_mixed_model(f);
    int accepted_count = 0;
    while (next_seed(f, 3000)) {
        char *bytes = dc_str_copy(f->pool, original_bytes);
        for (uint32_t i = 0; i <= f->seed % 3; i++) {
            uint32_t offset = dc_random_below(&f->random, (uint32_t)original_bytes.size);
            bytes[offset] = (char)dc_random_below(&f->random, i % 2 ? 256 : 32);
        }
        const dc_model *model, *derived_model;
        decrest_status status = try_open_model(f, (dc_str){bytes, original_bytes.size}, &model);
        if (status != DECREST_OK) {
            assert_fails(f, status, DECREST_BAD_INPUT, "; ");
            continue;
        }
        accepted_count++;
        assert_index_is_consistent(model);
        status = dc_model_bind_dims(f->pool, model, STRINGS("n=1"), &derived_model, &f->err);
        assert_int_not_equal(status, DECREST_NO_MEMORY);
        assert_ok(f, dc_weights_externalize(f->pool, model, &derived_model, &f->err));
        assert_ok(f, try_open_model(f, serialize_model(f, model), &derived_model));
        assert_bytes(serialize_model(f, derived_model), serialize_model(f, model));
    }
    assert_greater_than(accepted_count, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_random_graphs_are_sorted_topologically),
        TEST(test_save_preserves_unknown_fields),
        TEST(test_open_rejects_invalid_graphs),
        TEST(test_open_diagnoses_unsupported_files),
        TEST(test_subgraphs_capture_outer_scope_tensors),
        TEST(test_constants_and_outputs_are_marked),
        TEST(test_subgraph_depth_is_limited),
        TEST(test_nodes_get_unique_names),
        TEST(test_layer_name_is_module_path),
        TEST(test_open_rejects_every_truncation),
        TEST(test_corrupt_model_is_rejected_or_consistent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
