/* The error of a unit's outputs against the CPU's, and whether the comparison is conclusive. A
 * minor group is a set of small values beside large ones, such as a detector's scores beside its
 * boxes. */
#include "model_fixture.h"

#include "model/output_error.h"
#include "model/tensor_error.h"
#include "onnx/editor.h"
#include "onnx/random_ops.h"

static const double FLOAT16_TOLERANCE = 0.03;

enum { FIELD_COUNT = 20, BOX_FIELD_COUNT = 4, MAX_ROW_COUNT = 100 };

static float round_to_float16(double value)
{
    uint16_t bits;
    dc_element_store(DC_FLOAT16, &bits, 0, value);
    return (float)dc_element_load(DC_FLOAT16, &bits, 0);
}

static double draw_normal(fixture *f)
{
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += dc_random_uniform(&f->random);
    return sum;
}

static double compute_error(dc_type shape, const float *expected, const float *actual)
{
    shape.element = DC_FLOAT32;
    return dc_tensor_error_compute(&shape, expected, actual, false).error;
}

static void test_scores_count_beside_boxes_in_any_layout(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 60)) {
        bool is_transposed = f->seed % 2, is_sparse = f->seed % 3 == 0;
        int64_t row_count = f->seed % 5 ? 1 + dc_random_below(&f->random, MAX_ROW_COUNT) : 1;
        dc_type shape = {.rank = 3, .dims = {1, row_count, row_count}};
        shape.dims[is_transposed ? 1 : 2] = FIELD_COUNT;
        float expected[MAX_ROW_COUNT * FIELD_COUNT], rounded[MAX_ROW_COUNT * FIELD_COUNT],
            wrong[MAX_ROW_COUNT * FIELD_COUNT];
        for (int64_t row = 0; row < row_count; row++) {
            for (int64_t field = 0; field < FIELD_COUNT; field++) {
                int64_t i = is_transposed ? field * row_count + row : row * FIELD_COUNT + field;
                double value = dc_random_uniform(&f->random);
                if (field < BOX_FIELD_COUNT)
                    value = 40 + 600 * value;
                else if (is_sparse) /* one detection */
                    value = row == 0 && field == BOX_FIELD_COUNT ? 0.6 : 1e-5 * value;
                expected[i] = (float)value;
                rounded[i] = round_to_float16(value * (1 + 0.003 * draw_normal(f)));
                wrong[i] = field < BOX_FIELD_COUNT ? expected[i] : 0.8f * expected[i];
            }
        }
        assert_less_than(compute_error(shape, expected, rounded), FLOAT16_TOLERANCE);
        assert_greater_than(compute_error(shape, expected, wrong), FLOAT16_TOLERANCE);
    }
}

static void test_small_signed_values_count(void **state)
{
    fixture *f = *state;
    float expected[FIELD_COUNT], actual[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        expected[i] = (float)(draw_normal(f) * (i < BOX_FIELD_COUNT ? 1000 : 0.1));
        actual[i] = i < BOX_FIELD_COUNT ? expected[i] : 0;
    }
    assert_greater_than(
        compute_error((dc_type){.rank = 1, .dims = {FIELD_COUNT}}, expected, actual),
        FLOAT16_TOLERANCE);
}

/* Values near zero have the same absolute error as the others, so their relative error is large. */
static void test_logits_near_zero_are_not_a_minor_group(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 2000)) {
        float expected[1000], actual[1000];
        dc_type shape = {.rank = 1, .dims = {f->seed % 2 ? 10 : 1000}};
        for (int64_t i = 0; i < shape.dims[0]; i++) {
            double logit = 3 * draw_normal(f);
            expected[i] = (float)logit;
            actual[i] = (float)(logit + 0.006 * draw_normal(f));
        }
        assert_less_than(compute_error(shape, expected, actual), FLOAT16_TOLERANCE);
    }
}

/* These errors are typical of float16 on Qualcomm's NPU emulator. */
static void test_inactive_channel_and_low_scores_may_be_imprecise(void **state)
{
    enum { LENGTH = 200 };
    fixture *f = *state;
    float expected[2 * LENGTH], actual[2 * LENGTH];
    const dc_type shape = {.rank = 2, .dims = {2, LENGTH}};
    for (size_t i = 0; i < (size_t)2 * LENGTH; i++) {
        expected[i] = (float)(draw_normal(f) * (i < LENGTH ? 0.5 : 1e-3));
        actual[i] = expected[i] + (float)(1e-3 * draw_normal(f));
    }
    assert_less_than(compute_error(shape, expected, actual), FLOAT16_TOLERANCE);
    for (size_t i = 0; i < (size_t)2 * LENGTH; i++) {
        expected[i] = i < LENGTH ? 300 : i < LENGTH + 8 ? 0.15f : 1e-4f;
        actual[i] = expected[i] * (i < LENGTH ? 1 : 1.08f);
    }
    assert_less_than(compute_error(shape, expected, actual), FLOAT16_TOLERANCE);
}

static void test_softmax_tail_may_underflow(void **state)
{
    (void)state;
    const float expected[] = {0.9998f, 2e-4f, 3e-8f, 1e-8f, 2e-9f, 1e-12f};
    const float actual[] = {1, 0, 0, 0, 0, 0};
    assert_less_than(compute_error((dc_type){.rank = 1, .dims = {6}}, expected, actual), 1e-3);
}

static void test_non_finite_values_must_match(void **state)
{
    (void)state;
    const dc_type shape = {.rank = 1, .dims = {2}};
    const float masked[] = {1, -INFINITY}, finite[] = {1, 2};
    assert_near(compute_error(shape, masked, masked), 0, 0);
    assert_near(compute_error(shape, masked, (float[]){1, -65504}), 0, 0);
    assert_true(isinf(compute_error(shape, masked, finite)));
    assert_true(isinf(compute_error(shape, finite, masked)));
    assert_true(isinf(compute_error(shape, finite, (float[]){1, NAN})));
}

/* Runs the model twice, with every element of its input set to the given values. */
static dc_output_error compare_runs(fixture *f, const char *description, float reference_input,
                                    float input)
{
    model_harness *harness = open_model_harness(f, description);
    test_request *requests[] = {create_test_request(harness), create_test_request(harness)};
    for (size_t r = 0; r < 2; r++) {
        const decrest_tensor *tensor = requests[r]->request.inputs;
        for (size_t i = 0; i < tensor->size / sizeof(float); i++)
            ((float *)tensor->data)[i] = r ? input : reference_input;
        run_test_request(harness, requests[r]);
    }
    dc_output_error result;
    assert_ok(f, dc_output_error_compute(
                     &harness->info, harness->runner, dc_binding_get_table(requests[0]->binding),
                     dc_binding_get_table(requests[1]->binding), &result, &f->err));
    return result;
}

static void test_zero_or_non_finite_reference_is_inconclusive(void **state)
{
    static const struct {
        const char *outputs;
        float input;
        bool is_conclusive;
    } cases[] = {
        {"Neg x -> y; output y", 1, true},
        {"Neg x -> y; output y", 0, false},
        {"Log x -> y; output y", 0, false},
        {"Log x -> y; output y", -1, false},
        {"Log x -> y; Neg x -> z; output y; output z", -1, false},
        {"Relu x -> y; Neg x -> z; output y; output z", -1, false},
        {"Sub x x -> y; output y", 1, false},
        {"ArgMax x -> y; Neg x -> z; output y; output z", -1, true},
        {"weight w float32[4]; Neg x -> y; output y; output w", 0, false},
    };
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(cases))) {
        const char *description =
            dc_format(f->pool, "input x float32[4]; %s", cases[f->seed - 1].outputs);
        float input = cases[f->seed - 1].input;
        dc_output_error result = compare_runs(f, description, input, input);
        assert_near(result.error, 0, 0);
        assert_int_equal(result.is_conclusive, cases[f->seed - 1].is_conclusive);
        assert_true(result.has_deterministic_output);
    }
}

/* "z" is zero for the input -1. It may be left out only if it is zero for every input. */
static void test_only_provably_zero_output_is_conclusive_beside_another(void **state)
{
    static const struct {
        const char *nodes;
        bool is_conclusive;
    } cases[] = {
        {"Shape x -> s; ConstantOfShape s -> z", true},
        {"Sub x x -> a; Tanh a -> b; Transpose b -> z", true},
        {"Mul x zero -> z", true},
        {"Constant -> c value=float32[1]<zeros.bin; Mul c x -> z", true},
        {"weight w float32[4,1024]<zeros.bin; MatMul x w -> z", true},
        {"weight w float32[4,1]<zeros.bin; Gemm x w zero -> z", true},
        {"Mul x zero -> a; Concat a a -> z axis=0", true},
        {"Mul x zero -> a; QuantizeLinear a one point -> q; DequantizeLinear q one point -> z",
         true},
        {"weight q int8[1]<zeros.bin; DequantizeLinear q one -> c; Mul x c -> z", true},
        {"Relu x -> z", false},
        {"Relu x -> a; Mul a x -> z", false},
        {"Floor x -> a; Sub x a -> z", false},
        {"Mul x zero -> a; Relu x -> b; Add a b -> z", false},
        {"Mul x zero -> a; Exp a -> b; Relu x -> c; Mul b c -> z", false},
        {"Shape x -> s; ConstantOfShape s -> a value=float32[1]; Relu x -> b; Mul a b -> z", false},
        {"weight w float32[4,4]<zeros.bin; Relu x -> a; Gemm x w a -> z", false},
        {"weight w float32[4,32768]<zeros.bin; Relu x -> a; MatMul a w -> z", false},
        {"weight q int8[1]<zeros.bin; DequantizeLinear q one point -> c; Relu x -> a; Mul a c -> z",
         false},
    };
    enum { ZERO_COUNT = 100000, VALUE_COUNT = 4 * 32768 };
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(cases))) {
        float *values = DC_NEW(f->pool, float, VALUE_COUNT);
        values[ZERO_COUNT] = 1;
        write_test_file(f, "zeros.bin", (dc_str){(char *)values, VALUE_COUNT * sizeof *values});
        write_test_file(f, "point.bin", BYTES("\3"));
        const char *description =
            dc_format(f->pool,
                      "input x float32[1,4]; weight zero float32[1]<zeros.bin;"
                      "weight one float32[]<zeros.bin:%zu; weight point int8[]<point.bin;"
                      "Neg x -> y; output y; %s; output z",
                      ZERO_COUNT * sizeof *values, cases[f->seed - 1].nodes);
        assert_int_equal(compare_runs(f, description, -1, -1).is_conclusive,
                         cases[f->seed - 1].is_conclusive);
    }
}

static void test_output_that_is_always_zero_is_still_compared(void **state)
{
    fixture *f = *state;
    const char *description = "input x float32[4]; Sub x x -> z; Sign x -> y; output y; output z";
    assert_true(isinf(compare_runs(f, description, 1, INFINITY).error));
}

static void test_small_output_counts_beside_a_large_one(void **state)
{
    static const struct {
        const char *large_output;
        float expected, actual;
        bool is_accepted;
    } cases[] = {
        {"output large", 0.02f, 0.0215f, true}, /* the rounding of a low score */
        {"", 0.02f, 0.0215f, false},
        {"output large", 0.02f, 0.03f, false},
        {"output large", 0.5f, 0.53f, false},
        {"output large", 1e-4f, 1.1e-4f, false},
    };
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(cases))) {
        const char *description = dc_format(
            f->pool,
            "input x float32[4]; Abs x -> y; Sign x -> a; Exp a -> b; Exp b -> large; output y; %s",
            cases[f->seed - 1].large_output);
        double error =
            compare_runs(f, description, cases[f->seed - 1].expected, cases[f->seed - 1].actual)
                .error;
        if (cases[f->seed - 1].is_accepted)
            assert_at_most(error, FLOAT16_TOLERANCE);
        else
            assert_greater_than(error, FLOAT16_TOLERANCE);
    }
}

static void test_strings_and_sequences_are_compared(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 2)) {
        const char *description = f->seed == 1
                                      ? "input x float32[4]; Cast x -> y to=8; output y"
                                      : "input x float32[4]; SplitToSequence x -> y; output y";
        assert_at_least(compare_runs(f, description, 1, 2).error, 1);
    }
}

static void test_random_outputs_are_left_out(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 2)) {
        bool has_other_output = f->seed == 2;
        const char *description = dc_format(
            f->pool,
            "input x float32[4]; RandomNormalLike x -> noise; Add x noise -> y; output y;%s",
            has_other_output ? "Neg x -> z; output z" : "");
        dc_output_error result = compare_runs(f, description, 1, 1.25f);
        assert_near(result.error, has_other_output ? 0.25 : 0, 1e-9);
        assert_int_equal(result.has_deterministic_output, has_other_output);
        assert_int_equal(result.is_conclusive, has_other_output);
    }
}

static void test_stage_after_random_operator_is_deterministic(void **state)
{
    fixture *f = *state;
    model_harness *harness = open_model_harness(
        f, "input x float32[1,32]; RandomNormalLike x -> noise; Add x noise -> a;"
           "Softmax a -> b; Neg b -> y; output y");
    uint32_t stage_count = harness->partition.stages.count;
    assert_int_equal(stage_count, 3);
    const dc_runner *reference_runner, *last_runner;
    assert_ok(f, open_cpu_runner(harness,
                                 (dc_subgraph_spec){.end_stage = 3, .outputs_boundaries = true},
                                 &reference_runner));
    assert_ok(f, open_cpu_runner(harness, (dc_subgraph_spec){.first_stage = 1, .end_stage = 3},
                                 &last_runner));
    test_request *request = create_test_request(harness);
    dc_tensor_table *reference = dc_binding_get_table(request->binding);
    dc_tensor_table *table =
        dc_tensor_table_new(f->pool, reference->ort, harness->info.model->tensors.count);
    memset(request->request.inputs->data, 0, request->request.inputs->size);
    assert_ok(f, dc_binding_bind(request->binding, &f->err));
    assert_ok(f, dc_runner_run(reference_runner, reference, &f->err));
    table->values[last_runner->tensors[0]] = reference->values[last_runner->tensors[0]];
    assert_ok(f, dc_runner_run(last_runner, table, &f->err));
    dc_output_error result;
    assert_ok(f, dc_output_error_compute(&harness->info, last_runner, reference, table, &result,
                                         &f->err));
    assert_true(result.is_conclusive);
    assert_near(result.error, 0, 1e-6);
}

static bool is_producer_random(fixture *f, const dc_model *model, const char *tensor)
{
    const bool *is_random;
    assert_ok(f, dc_model_find_random_nodes(f->pool, model, &is_random, &f->err));
    return is_random[find_tensor(model, tensor)->producer];
}

static void test_random_operators_are_found_in_subgraphs(void **state)
{
    static const struct {
        const char *nodes;
        bool is_random;
    } cases[] = {
        {"Bernoulli x -> y", true},
        {"Dropout x -> y", false},
        {"Dropout x _ flag -> y", true},
        {"If flag -> y then_branch={ Neg x -> a; output a }", false},
        {"If flag -> y then_branch={ If flag -> a else_branch={ Multinomial x -> b; output b };"
         "output a }",
         true},
    };
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(cases))) {
        const dc_model *model = open_model(
            f, dc_format(f->pool, "input x; input flag; %s; output y", cases[f->seed - 1].nodes));
        assert_int_equal(is_producer_random(f, model, "y"), cases[f->seed - 1].is_random);
    }
}

static void test_dropout_is_random_only_in_training_mode(void **state)
{
    fixture *f = *state;
    for (uint8_t is_training = 0; is_training < 2; is_training++) {
        const dc_model *model =
            open_model(f, "input x; input mode; Dropout x _ mode -> y; If mode -> z then_branch={"
                          " Dropout x _ mode -> a; output a }; output y; output z");
        dc_model_editor editor = dc_editor_create(f->pool, model);
        dc_editor_add_constant(&editor, BYTES("constant"), &(dc_type){.element = DC_BOOL},
                               &is_training);
        dc_editor_rename_input(&editor, find_producer(model, "y"), BYTES("mode"),
                               BYTES("constant"));
        assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
        assert_int_equal(is_producer_random(f, model, "y"), is_training);
        assert_true(is_producer_random(f, model, "z"));
    }
}

static void add_function(dc_model_editor *editor, const char *name, const char *called_op)
{
    dc_buffer node = {.pool = editor->pool}, function = node;
    dc_wire_put_bytes(&node, DC_NODE_OP, dc_str_from_cstr(called_op));
    dc_wire_put_bytes(&function, DC_FUNCTION_NAME, dc_str_from_cstr(name));
    dc_wire_put_message(&function, DC_FUNCTION_NODE, &node);
    dc_editor_add_field(editor, &editor->fields, DC_MODEL_FUNCTION, &function);
}

static void test_random_operators_are_found_in_nested_functions(void **state)
{
    fixture *f = *state;
    const dc_model *model =
        open_model(f, "input x; Outer x -> y; Plain x -> z; output y; output z");
    dc_model_editor editor = dc_editor_create(f->pool, model);
    add_function(&editor, "Outer", "Inner");
    add_function(&editor, "Inner", "RandomUniformLike");
    add_function(&editor, "Plain", "Neg");
    assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
    assert_true(is_producer_random(f, model, "y"));
    assert_false(is_producer_random(f, model, "z"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_scores_count_beside_boxes_in_any_layout),
        TEST(test_small_signed_values_count),
        TEST(test_logits_near_zero_are_not_a_minor_group),
        TEST(test_inactive_channel_and_low_scores_may_be_imprecise),
        TEST(test_softmax_tail_may_underflow),
        TEST(test_non_finite_values_must_match),
        TEST(test_zero_or_non_finite_reference_is_inconclusive),
        TEST(test_only_provably_zero_output_is_conclusive_beside_another),
        TEST(test_output_that_is_always_zero_is_still_compared),
        TEST(test_small_output_counts_beside_a_large_one),
        TEST(test_strings_and_sequences_are_compared),
        TEST(test_random_outputs_are_left_out),
        TEST(test_stage_after_random_operator_is_deterministic),
        TEST(test_random_operators_are_found_in_subgraphs),
        TEST(test_dropout_is_random_only_in_training_mode),
        TEST(test_random_operators_are_found_in_nested_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
