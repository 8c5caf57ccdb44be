/* External data: validating, externalizing, saving and hashing it. */
#include "support.h"

#include "base/number.h"
#include "onnx/weights.h"
#include "onnx/write.h"

/* Appends the data of every tensor in `message` to `out`, resolving external locations against
 * `directory` as a runtime would. */
static void append_tensor_data(fixture *f, dc_str message, dc_message_type type,
                               const char *directory, dc_buffer *out)
{
    dc_str location, text;
    if (type != DC_MESSAGE_TENSOR) {
        for (dc_field field; type != DC_MESSAGE_OTHER && dc_wire_next_field(&message, &field);)
            append_tensor_data(f, field.payload, dc_schema_get_field_type(type, field.number),
                               directory, out);
    } else if (dc_string_entry_find(message, DC_TENSOR_EXTERNAL_DATA, "location", &location)) {
        /* Every test tensor is an int8 vector, so its first dimension is its size. */
        uint64_t offset = 0, length = dc_wire_get_field(message, DC_TENSOR_DIMS).integer;
        if (dc_string_entry_find(message, DC_TENSOR_EXTERNAL_DATA, "offset", &text))
            assert_true(dc_consume_uint(&text, &offset));
        if (dc_string_entry_find(message, DC_TENSOR_EXTERNAL_DATA, "length", &text))
            assert_true(dc_consume_uint(&text, &length));
        dc_str file =
            read_test_file(f, dc_format(f->pool, "%s/%.*s", directory, DC_STR_ARG(location)));
        assert_at_most(offset + length, file.size);
        dc_buffer_append(out, (dc_str){file.data + offset, length});
    } else {
        dc_buffer_append(out, dc_wire_get_field(message, DC_TENSOR_RAW_DATA).payload);
    }
}

static dc_str load_tensor_data(fixture *f, const dc_model *model, const char *directory)
{
    dc_buffer values = {.pool = f->pool};
    append_tensor_data(f, serialize_model(f, model), DC_MESSAGE_MODEL, directory, &values);
    return dc_buffer_get_str(&values);
}

static decrest_status try_open_with_weight(fixture *f, const char *tensor)
{
    const dc_model *model;
    write_test_file(f, "in/m.onnx", build_test_model(f, dc_format(f->pool, "weight w %s", tensor)));
    return dc_model_open(f->pool, "in/m.onnx", &model, &f->err);
}

static void test_open_rejects_invalid_external_data(void **state)
{
    fixture *f = *state;
    write_test_file(f, "in/sub/w", BYTES("01234567"));
    write_test_file(f, "inner/w", BYTES("01234567"));
    static const struct {
        const char *tensor, *expected_message;
    } cases[] = {
        {"int8[8]<absent", "in/absent is missing"},
        {"int8[8]<sub", "in/sub is missing"},
        {"int8[8]<sub/w:1:8", "ends at byte 8"},
        {"int16[2,2]<sub/w:1", "ends at byte 8"},
        {"int8[4294967296,4294967296]<sub/w", "ends at byte 8"},
        {"int8[8]<sub/w:-1", "no valid location"},
        {"int8[8]<:0", "no valid location"},
        {"int8[8]<../inner/w", "outside the model's directory"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, try_open_with_weight(f, cases[i].tensor), DECREST_BAD_INPUT,
                     cases[i].expected_message);
    assert_ok(f, try_open_with_weight(f, "int16[2,2]<sub/w"));
    assert_ok(f, try_open_with_weight(f, "int16[9,0]<sub/w:8:0"));
}

static void test_open_rejects_link_outside_model_directory(void **state)
{
    fixture *f = *state;
    write_test_file(f, "in/w", BYTES(""));
    write_test_file(f, "inner/w", BYTES("01234567"));
    create_symbolic_link("../inner/w", "in/link");
    assert_fails(f, try_open_with_weight(f, "int8[8]<link"), DECREST_BAD_INPUT,
                 "outside the model's directory");
}

static const char *get_weights_root(fixture *f, const dc_model *model)
{
    const char *root;
    assert_ok(f, dc_weights_get_root_directory(f->pool, model, &root, &f->err));
    return root;
}

static void test_open_follows_links_into_model_cache(void **state)
{
    fixture *f = *state;
    write_test_file(f, "blobs/1", build_test_model(f, "weight w int8[3]<w.bin"));
    write_test_file(f, "blobs/2", BYTES("abc"));
    write_test_file(f, "snapshot/config", BYTES(""));
    create_symbolic_link("../blobs/1", "snapshot/m.onnx");
    create_symbolic_link("../blobs/2", "snapshot/w.bin");
    const dc_model *model;
    assert_ok(f, dc_model_open(f->pool, "snapshot/m.onnx", &model, &f->err));
    assert_ok(f, dc_weights_externalize(f->pool, model, &model, &f->err));
    assert_text(load_tensor_data(f, model, get_weights_root(f, model)), "abc");
}

/* Has inline and external tensors in initializers, constants and nested subgraphs. */
static const dc_model *open_mixed_storage_model(fixture *f)
{
    write_test_file(f, "one", BYTES("abcdefg"));
    write_test_file(f, "sub/two", BYTES("ABCDE"));
    return open_model(f, "input x; weight a int8[2]<one:1:2; weight b int8[3]<sub/two;"
                         "weight small int8[16]; weight large int8[9000];"
                         "Constant -> c value=int8[2]<sub/two:3; Constant -> d value=int8[9000];"
                         "If x -> y @if then={ weight e int8[1]<one:6; weight g int8[9000];"
                         "    If x -> z else={ Constant -> h value=int8[2]<sub/two:1:2 } }");
}

static void test_save_concatenates_data_files(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_mixed_storage_model(f), *saved_model;
    dc_outputs outputs = {.pool = f->pool};
    write_test_file(f, "out/m.onnx", BYTES("old"));
    assert_ok(f, dc_model_save(&outputs, model, "out/m.onnx", &f->err));
    assert_ok(f, dc_outputs_commit(&outputs, &f->err));
    assert_string_equal(list_directory(f, "out"), "m.onnx m.onnx.data");
    assert_text(dc_str_skip(read_test_file(f, "out/m.onnx.data"), 65536), "abcdefg");
    assert_ok(f, dc_model_open(f->pool, "out/m.onnx", &saved_model, &f->err));
    assert_bytes(load_tensor_data(f, saved_model, "out"), load_tensor_data(f, model, "."));

    dc_digest original_digest = {0}, saved_digest = {0};
    assert_ok(f, dc_model_add_to_digest(f->pool, model, &original_digest, &f->err));
    assert_ok(f, dc_model_add_to_digest(f->pool, saved_model, &saved_digest, &f->err));
    assert_memory_equal(&original_digest, &saved_digest, sizeof original_digest);
}

static void test_externalize_preserves_tensor_data(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_mixed_storage_model(f), *externalized, *externalized_twice;
    assert_ok(f, dc_weights_externalize(f->pool, model, &externalized, &f->err));
    assert_less_than(serialize_model(f, externalized).size, 9000);
    assert_bytes(load_tensor_data(f, externalized, get_weights_root(f, model)),
                 load_tensor_data(f, model, "."));

    assert_ok(f, dc_weights_externalize(f->pool, externalized, &externalized_twice, &f->err));
    assert_bytes(serialize_model(f, externalized_twice), serialize_model(f, externalized));
    dc_outputs outputs = {.pool = f->pool};
    assert_fails(f, dc_model_save(&outputs, externalized, "out", &f->err), DECREST_BAD_ARGUMENT,
                 "an externalized model cannot be saved");
}

static void test_digest_covers_external_data(void **state)
{
    fixture *f = *state;
    dc_digest first_digest = {0}, unchanged_digest = {0}, changed_digest = {0};
    assert_ok(f,
              dc_model_add_to_digest(f->pool, open_mixed_storage_model(f), &first_digest, &f->err));
    const dc_model *model = open_mixed_storage_model(f);
    assert_ok(f, dc_model_add_to_digest(f->pool, model, &unchanged_digest, &f->err));
    write_test_file(f, "one", BYTES("abcdefX"));
    assert_ok(f, dc_model_add_to_digest(f->pool, model, &changed_digest, &f->err));
    assert_memory_equal(&first_digest, &unchanged_digest, sizeof first_digest);
    assert_memory_not_equal(&first_digest, &changed_digest, sizeof first_digest);
}

static void test_output_path_must_not_be_an_input_file(void **state)
{
    fixture *f = *state;
    write_test_file(f, "w.data", BYTES("a"));
    const dc_model *model = open_model(f, "weight w int8[1]<w.data");
    create_hard_link("model.onnx", "hard");
    create_symbolic_link("model.onnx", "soft");
    static const char *const paths[] = {"./model.onnx", "soft", "hard", "w.data", "w"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(paths); i++)
        assert_fails(f, dc_model_check_output_path(f->pool, model, paths[i], &f->err),
                     DECREST_BAD_ARGUMENT,
                     *paths[i] == 'w' ? "/w.data;" : "would replace model.onnx;");
    assert_ok(f, dc_model_check_output_path(f->pool, model, "other.onnx", &f->err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_open_rejects_invalid_external_data),
        TEST(test_open_rejects_link_outside_model_directory),
        TEST(test_open_follows_links_into_model_cache),
        TEST(test_save_concatenates_data_files),
        TEST(test_externalize_preserves_tensor_data),
        TEST(test_digest_covers_external_data),
        TEST(test_output_path_must_not_be_an_input_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
