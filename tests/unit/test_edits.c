/* The model editor, and binding dynamic dimensions. */
#include "support.h"

#include "onnx/metadata.h"
#include "onnx/signature.h"

static const dc_model *build_model(fixture *f, dc_model_editor *editor)
{
    const dc_model *model;
    assert_ok(f, dc_editor_build_model(editor, &model, &f->err));
    return model;
}

static void test_node_edits_accumulate(void **state)
{
    fixture *f = *state;
    const dc_model *base = open_model(f, "input x; Op x -> y @n other=3 path=1");
    const dc_node *node = find_producer(base, "y");
    dc_model_editor editor = dc_editor_create(f->pool, base);
    dc_editor_set_string_attribute(&editor, node, "path", BYTES("new"));
    dc_editor_rename_node(&editor, node, BYTES("Other"));
    dc_editor_rename_output(&editor, node, BYTES("y"), BYTES("z"));
    dc_editor_add_output(&editor, BYTES("z"));

    const dc_model *model = build_model(f, &editor);
    node = find_producer(model, "z");
    assert_text(node->name, "Other");
    assert_text(
        dc_wire_get_field(dc_node_find_attribute(node, "path"), DC_ATTRIBUTE_STRING).payload,
        "new");
    assert_int_equal(
        dc_wire_get_field(dc_node_find_attribute(node, "other"), DC_ATTRIBUTE_INT).integer, 3);
    assert_true(find_tensor(model, "z")->is_output);
    assert_bytes(serialize_model(f, base), read_test_file(f, "model.onnx"));
}

static void test_built_model_is_unaffected_by_later_edits(void **state)
{
    fixture *f = *state;
    dc_model_editor editor = dc_editor_create(f->pool, open_model(f, "input x; Relu x -> y @n"));
    const dc_model *model = build_model(f, &editor);
    dc_editor_remove_node(&editor, find_producer(editor.base, "y"));
    dc_metadata_add(&editor, "key", BYTES("value"));
    assert_bytes(serialize_model(f, model), read_test_file(f, "model.onnx"));
}

static decrest_status bind_dims(fixture *f, decrest_strings dims, const dc_model **static_model)
{
    const dc_model *model = open_model(f, "input x float16[n,3,?]; input w; weight w int8[1];"
                                          "input ids int64[n,-1,a=b]");
    return dc_model_bind_dims(f->pool, model, dims, static_model, &f->err);
}

static void test_bind_dims_sets_sizes_and_rejects_invalid_entries(void **state)
{
    fixture *f = *state;
    const dc_model *model;
    dc_tensor_info_list inputs;
    assert_ok(f, bind_dims(f, STRINGS("n=2", "x:2=5", "ids:1=7", "a=b=9"), &model));
    assert_ok(f, dc_model_list_inputs(f->pool, model, &inputs, &f->err));
    assert_int_equal(inputs.count, 2);
    assert_string_equal(dc_type_format(f->pool, &inputs.items[0].type), "float16[2,3,5]");
    assert_string_equal(dc_type_format(f->pool, &inputs.items[1].type), "int64[2,7,9]");

    assert_fails(f, bind_dims(f, STRINGS("x:2=5", "a=b=9"), &model), DECREST_BAD_ARGUMENT,
                 "options.dims entry with the deployed size for each of: n=N, ids:1=N");
    assert_fails(f, bind_dims(f, STRINGS("m=1"), &model), DECREST_BAD_ARGUMENT,
                 "expected one of: n, x:2, ids:1, a=b");
    static const char *const malformed_entries[] = {"n",    "n=",   "n=0",
                                                    "n=-1", "n=2x", "n=2147483648"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(malformed_entries); i++)
        assert_fails(f, bind_dims(f, STRINGS(malformed_entries[i]), &model), DECREST_BAD_ARGUMENT,
                     "NAME=N");
}

static void test_dynamic_dims_are_listed_once_in_order(void **state)
{
    fixture *f = *state;
    dc_string_list names;
    const dc_model *model =
        open_model(f, "input x float16[n,3,?]; input y int8[2]; input z int8[m,n]");
    assert_ok(f, dc_model_list_dynamic_dims(f->pool, model, &names, &f->err));
    assert_string_equal(dc_join_strings(f->pool, DC_STRINGS(names), " "), "n x:2 m");
}

static void test_list_inputs_requires_type_and_rank(void **state)
{
    fixture *f = *state;
    static const char *const cases[] = {"input x", "input x unknown[1]",
                                        "input x int8[1,1,1,1,1,1,1,1,1]"};
    dc_tensor_info_list inputs;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, dc_model_list_inputs(f->pool, open_model(f, cases[i]), &inputs, &f->err),
                     DECREST_BAD_INPUT, "input \"x\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_node_edits_accumulate),
        TEST(test_built_model_is_unaffected_by_later_edits),
        TEST(test_bind_dims_sets_sizes_and_rejects_invalid_entries),
        TEST(test_dynamic_dims_are_listed_once_in_order),
        TEST(test_list_inputs_requires_type_and_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
