/* Finding and removing barriers (node groups that idle the NPU's matrix unit), and detecting edits
 * to them. An inline barrier lies between a tensor's producer and its consumers. A fence branches
 * off at a one-element tensor (the trigger), and rejoins at an identity op (the gate). */
#include "support.h"

#include "onnx/barriers.h"
#include "onnx/metadata.h"

static const dc_model *build_model(fixture *f, dc_model_editor *editor)
{
    const dc_model *model;
    assert_ok(f, dc_editor_build_model(editor, &model, &f->err));
    return model;
}

/* Adds an inline barrier: producer -> "in" -> Max with a constant -> Min with "in" -> tensor */
static void add_inline_barrier(dc_model_editor *editor, uint32_t barrier_number, const char *tensor)
{
    dc_str entry =
        dc_editor_format(editor, DC_BARRIER_PREFIX "%u/" DC_BARRIER_ENTRY, barrier_number);
    dc_str zero = dc_editor_format(editor, DC_BARRIER_PREFIX "%u/zero", barrier_number);
    dc_str max = dc_editor_format(editor, DC_BARRIER_PREFIX "%u/max", barrier_number);
    dc_str min = dc_editor_format(editor, DC_BARRIER_PREFIX "%u/min", barrier_number);
    dc_editor_rename_output(editor, find_producer(editor->base, tensor), dc_str_from_cstr(tensor),
                            entry);
    dc_editor_add_constant(editor, zero, &(dc_type){.element = DC_FLOAT32}, &(float){0});
    dc_editor_add_node(editor, (dc_node_spec){.op = "Max", .name = max, .inputs = {entry, zero}});
    dc_editor_add_node(editor, (dc_node_spec){.op = "Min",
                                              .name = min,
                                              .inputs = {entry, max},
                                              .output = dc_str_from_cstr(tensor)});
}

static void test_remove_restores_original_bytes(void **state)
{
    fixture *f = *state;
    dc_buffer original = {.pool = f->pool};
    dc_buffer_append(&original,
                     build_test_model(f, "input x; Split x -> a b @split; Abs x -> c @abs;"
                                         "If b -> d @if then={ Add a c -> t; output t };"
                                         "Add d a -> e @add; output e; output c"));
    dc_string_entry_put(&original, DC_MODEL_METADATA, "author", BYTES("name"));
    while (next_seed(f, 50)) {
        const dc_model *model;
        assert_ok(f, try_open_model(f, dc_buffer_get_str(&original), &model));
        dc_model_editor editor = dc_editor_create(f->pool, model);
        dc_metadata_add(&editor, "format", BYTES("1"));
        const char *tensor_names[] = {"a", "b", "c", "d", "e"};
        uint32_t barrier_count = f->seed % 6;
        for (uint32_t i = 0; i < barrier_count; i++) {
            uint32_t swap_index = i + dc_random_below(&f->random, 5 - i);
            const char *tensor_name = tensor_names[swap_index];
            tensor_names[swap_index] = tensor_names[i];
            tensor_names[i] = tensor_name;
            add_inline_barrier(&editor, i, tensor_name);
        }
        assert_ok(f, try_open_model(f, serialize_model(f, build_model(f, &editor)), &model));

        dc_barriers barriers;
        assert_ok(f, dc_barriers_find(f->pool, model, &barriers, &f->err));
        assert_int_equal(barriers.count, barrier_count);
        for (uint32_t i = 0; i < barrier_count; i++) {
            assert_text(model->tensors.items[barriers.items[i].tensor].name, tensor_names[i]);
            assert_int_equal(barriers.number_by_node[find_tensor(model, tensor_names[i])->producer],
                             i);
        }
        assert_ok(f, dc_barriers_remove(f->pool, model, &model, &f->err));
        assert_bytes(serialize_model(f, model), dc_buffer_get_str(&original));
    }
}

#define ENTRY DC_BARRIER_PREFIX "0/in"
#define INTERNAL DC_BARRIER_PREFIX "0/internal"

static void test_remove_deletes_folded_barrier_constants(void **state)
{
    fixture *f = *state;
    const dc_model *model =
        open_model(f, "input x; Abs x -> " ENTRY " @abs; Min " ENTRY " " INTERNAL " -> y;"
                      "weight " INTERNAL " float32[]; output y");
    assert_ok(f, dc_barriers_remove(f->pool, model, &model, &f->err));
    assert_bytes(serialize_model(f, model),
                 build_test_model(f, "input x; Abs x -> y @abs; output y"));
}

static void test_remove_rejects_edited_inline_barriers(void **state)
{
    fixture *f = *state;
    static const char *const cases[] = {
        "Abs x -> " ENTRY,
        "Abs x -> " ENTRY "; Conv " ENTRY " -> y",
        "Abs x -> " ENTRY "; Min " ENTRY " -> y; Min " ENTRY " -> z",
        "Abs x -> " ENTRY "; Min " ENTRY " -> y; output " ENTRY,
        "Max x -> " INTERNAL "; Min " INTERNAL " -> y",
        "input " ENTRY "; Min " ENTRY " -> y",
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        const dc_model *model = open_model(f, dc_format(f->pool, "input x; %s", cases[i]));
        assert_fails(f, dc_barriers_remove(f->pool, model, &model, &f->err), DECREST_BAD_INPUT,
                     "changed barrier 0");
    }
}

static void test_find_rejects_unsupported_metadata_format(void **state)
{
    fixture *f = *state;
    static const char *const formats[] = {"3", "2.1", "new"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(formats); i++) {
        dc_model_editor editor = dc_editor_create(f->pool, open_model(f, "input x"));
        dc_metadata_add(&editor, "format", dc_str_from_cstr(formats[i]));
        dc_barriers barriers;
        assert_fails(f, dc_barriers_find(f->pool, build_model(f, &editor), &barriers, &f->err),
                     DECREST_BAD_INPUT, dc_format(f->pool, "has format %s,", formats[i]));
    }
}

/* The name prefixes of barriers 0 and 1, after a separating space. */
#define BARRIER_0 " " DC_BARRIER_PREFIX "0/"
#define BARRIER_1 " " DC_BARRIER_PREFIX "1/"

/* The inline fences of release 0.1 (metadata format 1): a float32 fence with one dummy Softmax, and
 * a quantized fence with no Softmax. */
static void test_format_1_inline_fences_are_found_and_removed(void **state)
{
    fixture *f = *state;
    // clang-format off
    const dc_model *model = open_model(f,
        "input x; weight s float32[];"
        "Relu x ->" BARRIER_0 "in @relu; QuantizeLinear a s ->" BARRIER_1 "in @q; DequantizeLinear b s -> y @dq;"
        "ReduceMax" BARRIER_0 "in ->" BARRIER_0 "ReduceMax_0;"
        "Constant ->" BARRIER_0 "Constant_1 value=int64[2];"
        "Expand" BARRIER_0 "ReduceMax_0" BARRIER_0 "Constant_1 ->" BARRIER_0 "Expand_2;"
        "Softmax" BARRIER_0 "Expand_2 ->" BARRIER_0 "Softmax_3 axis=-1;"
        "ReduceMax" BARRIER_0 "Softmax_3 ->" BARRIER_0 "ReduceMax_4;"
        "Less" BARRIER_0 "ReduceMax_4" BARRIER_0 "ReduceMax_4 ->" BARRIER_0 "Less_5;"
        "Cast" BARRIER_0 "Less_5 ->" BARRIER_0 "Cast_6 to=1;"
        "Sub" BARRIER_0 "in" BARRIER_0 "Cast_6 -> a;"
        "DequantizeLinear" BARRIER_1 "in s ->" BARRIER_1 "DequantizeLinear_0;"
        "ReduceMax" BARRIER_1 "DequantizeLinear_0 ->" BARRIER_1 "ReduceMax_1;"
        "QuantizeLinear" BARRIER_1 "ReduceMax_1 s ->" BARRIER_1 "QuantizeLinear_2;"
        "DequantizeLinear" BARRIER_1 "in s ->" BARRIER_1 "DequantizeLinear_3;"
        "DequantizeLinear" BARRIER_1 "QuantizeLinear_2 s ->" BARRIER_1 "DequantizeLinear_4;"
        "Min" BARRIER_1 "DequantizeLinear_3" BARRIER_1 "DequantizeLinear_4 ->" BARRIER_1 "Min_5;"
        "QuantizeLinear" BARRIER_1 "Min_5 s -> b; output y");
    // clang-format on
    dc_model_editor editor = dc_editor_create(f->pool, model);
    dc_metadata_add(&editor, "format", BYTES("1"));
    model = build_model(f, &editor);

    dc_barriers barriers;
    assert_ok(f, dc_barriers_find(f->pool, model, &barriers, &f->err));
    assert_int_equal(barriers.count, 2);
    for (uint32_t i = 0; i < barriers.count; i++) {
        assert_text(model->tensors.items[barriers.items[i].tensor].name, i ? "b" : "a");
        assert_int_not_equal(barriers.items[i].entry, DC_NONE);
        assert_true(barriers.items[i].is_fence);
    }
    assert_ok(f, dc_barriers_remove(f->pool, model, &model, &f->err));
    assert_bytes(
        serialize_model(f, model),
        build_test_model(f, "input x; weight s float32[]; Relu x -> a @relu;"
                            "QuantizeLinear a s -> b @q; DequantizeLinear b s -> y @dq; output y"));
}

#define TRIGGER "Reshape t ->" BARRIER_0 "row0:t;"
#define GATE "Sub t" BARRIER_0 "row0:t ->" BARRIER_0 "out:t;"
#define CONSUMER "Relu" BARRIER_0 "out:t -> y @relu;"

static decrest_status remove_fence(fixture *f, const char *statements,
                                   const dc_model **restored_model)
{
    const dc_model *model =
        open_model(f, dc_format(f->pool, "input x; Abs x -> t @abs; %s", statements));
    return dc_barriers_remove(f->pool, model, restored_model, &f->err);
}

static void test_remove_rejects_edited_fences(void **state)
{
    static const char *const cases[] = {
        /* An internal tensor is used outside the barrier. */
        TRIGGER GATE CONSUMER "output" BARRIER_0 "row0:t",
        TRIGGER GATE CONSUMER "output" BARRIER_0 "out:t",
        TRIGGER GATE CONSUMER "Sub x" BARRIER_0 "row0:t -> z",
        /* A node is replaced or missing. */
        TRIGGER "Mul t" BARRIER_0 "row0:t ->" BARRIER_0 "out:t;" CONSUMER,
        "input" BARRIER_0 "row0:t;" GATE CONSUMER,
        TRIGGER "weight" BARRIER_0 "out:t float32[1];" CONSUMER,
        "Sub t t ->" BARRIER_0 "out:t;" CONSUMER,
        "Reshape t ->" BARRIER_1 "row0:t",
        /* A name refers to no tensor of the original model. */
        "Reshape t ->" BARRIER_0 "row0:renamed",
        TRIGGER "Sub t" BARRIER_0 "row0:t ->" BARRIER_0 "out:renamed",
        TRIGGER GATE "Sub t" BARRIER_0 "row0:t ->" BARRIER_0 "out:" DC_BARRIER_PREFIX "0/out:t",
        /* Two barriers have been merged. */
        TRIGGER GATE CONSUMER "Reshape t ->" BARRIER_0 "row8:t",
        "Reshape t ->" BARRIER_0 "row8:renamed;" TRIGGER GATE CONSUMER,
        TRIGGER GATE CONSUMER "Abs x ->" BARRIER_0 "in",
        "Abs x ->" BARRIER_0 "in;" TRIGGER GATE CONSUMER,
    };
    fixture *f = *state;
    const dc_model *restored_model;
    while (next_seed(f, DC_ARRAY_SIZE(cases)))
        assert_fails(f, remove_fence(f, cases[f->seed - 1], &restored_model), DECREST_BAD_INPUT,
                     "changed barrier 0");
    assert_ok(f, remove_fence(f, TRIGGER GATE CONSUMER, &restored_model));
    assert_bytes(serialize_model(f, restored_model),
                 build_test_model(f, "input x; Abs x -> t @abs; Relu t -> y @relu"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_remove_restores_original_bytes),
        TEST(test_remove_deletes_folded_barrier_constants),
        TEST(test_remove_rejects_edited_inline_barriers),
        TEST(test_find_rejects_unsupported_metadata_format),
        TEST(test_format_1_inline_fences_are_found_and_removed),
        TEST(test_remove_rejects_edited_fences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
