/* Insertion of barriers: node groups that idle the NPU's matrix unit. A fence is a bit-exact
 * barrier: a one-element tensor (the trigger) starts `step_count` steps of dummy ops, and an
 * identity op (the gate) delays a tensor until they end. A Q-DQ barrier quantizes and dequantizes a
 * tensor instead. The models run on ONNX Runtime's CPU provider. */
#include "support.h"

#include "onnx/barrier_insert.h"
#include "ort/session.h"
#include "split/insertion_points.h"

enum { CHANNEL_COUNT = 40, ROW_COUNT = 24, COLUMN_COUNT = 3 };

static const dc_type image_type = {
    .element = DC_FLOAT32, .rank = 4, .dims = {1, CHANNEL_COUNT, ROW_COUNT, COLUMN_COUNT}};

/* Each model gets its barriers at tensor `t`. The input is `x`, and the outputs are `y` and `z`. */
#define IMAGE_INPUT "input x float32[1,40,n,3]; output y; output z;"
#define CONV_WEIGHTS "weight w float32[40,40,1,1]; weight bias float32[40];"
#define IMAGE_MODEL(bias) IMAGE_INPUT CONV_WEIGHTS "Neg x -> t; Conv t w " bias " -> y; Neg t -> z"

/* The one-step fence for an explicit insertion point at tensor `name`, on a device with
 * `on_chip_bytes` of memory. */
static dc_barrier_spec create_fence(fixture *f, const dc_model *model, const char *name,
                                    dc_type type, uint32_t first_row, double on_chip_bytes)
{
    uint32_t tensor = (uint32_t)(find_tensor(model, name) - model->tensors.items);
    dc_type *types = DC_NEW(f->pool, dc_type, model->tensors.count);
    dc_device device;
    dc_baseline baseline = {.model = model, .types = types, .devices = &device};
    dc_compilation compilation = {.model = model};
    dc_insertion_points points = {0};
    assert_ok(f, dc_device_read(f->pool, NULL, &device, &f->err));
    types[tensor] = type;
    device.on_chip_bytes = on_chip_bytes;
    assert_ok(f, dc_layer_index_create(f->pool, model, &compilation, &device, &points.layer_index,
                                       &f->err));
    assert_ok(f,
              dc_insertion_points_add(f->pool, &baseline,
                                      (dc_explicit_point){.tensor = tensor, .first_row = first_row},
                                      &points, &f->err));
    points.list.items->fence.step_count = 1;
    return points.list.items->fence;
}

static dc_barrier_spec create_spec(fixture *f, const dc_model *model, const char *name,
                                   dc_type type, dc_barrier_kind kind)
{
    dc_barrier_spec spec = create_fence(f, model, name, type, 0, INFINITY);
    spec.kind = kind;
    return spec;
}

/* Asserts that `output` depends on the trigger of barrier `number`. */
static void check_dependency(fixture *f, const dc_model *split, const dc_barrier_spec *spec,
                             size_t number, const char *output)
{
    const char *trigger_prefix =
        spec->first_channel ? DC_BARRIER_CHANNEL_TRIGGER : DC_BARRIER_ROW_TRIGGER;
    const char *prefix = dc_format(f->pool, DC_BARRIER_PREFIX "%zu/%s", number, trigger_prefix);
    bool *is_dependent = DC_NEW(f->pool, bool, split->tensors.count);
    for (const dc_node *node = split->nodes.items; node < split->nodes.items + split->nodes.count;
         node++) {
        uint32_t index = node->outputs.items[0];
        is_dependent[index] = dc_str_has_prefix(split->tensors.items[index].name, prefix);
        for (uint32_t i = 0; i < node->dependencies.count; i++)
            is_dependent[index] |= is_dependent[node->dependencies.items[i]];
    }
    if (!is_dependent[find_tensor(split, output) - split->tensors.items])
        fail_at(__FILE__, __LINE__, "\"%s\" does not depend on barrier %zu", output, number);
}

/* Returns the model with the barriers, as read from a file. Checks that its barriers are found, and
 * that their removal restores the original bytes. */
static const dc_model *insert_barriers(fixture *f, const dc_model *model,
                                       const dc_barrier_spec *specs, size_t count)
{
    const dc_model *split, *unsplit;
    dc_barriers barriers;
    assert_ok(f, dc_barriers_insert(f->pool, model, specs, count, &split, &f->err));
    assert_ok(f, dc_model_open(f->pool, write_test_file(f, "split.onnx", serialize_model(f, split)),
                               &split, &f->err));
    assert_ok(f, dc_barriers_find(f->pool, split, &barriers, &f->err));
    assert_int_equal(barriers.count, count);
    for (size_t i = 0; i < count; i++) {
        assert_bytes(split->tensors.items[barriers.items[i].tensor].name,
                     model->tensors.items[specs[i].tensor].name);
        assert_int_equal(barriers.items[i].first_row, specs[i].first_row);
        assert_int_equal(barriers.items[i].first_channel, specs[i].first_channel);
        assert_int_equal(barriers.items[i].is_fence, specs[i].kind != DC_QDQ_PAIR);
    }
    assert_ok(f, dc_barriers_remove(f->pool, split, &unsplit, &f->err));
    assert_bytes(serialize_model(f, unsplit), serialize_model(f, model));
    return split;
}

static const dc_ort *open_ort(fixture *f)
{
    const dc_ort *ort;
    assert_ok(f, dc_ort_open(f->test_pool, NULL, &ort, &f->err));
    return ort;
}

/* Higher levels of optimization select other kernels for a Conv whose bias is a constant. */
static const dc_session *create_session(fixture *f, const dc_ort *ort, const dc_model *model)
{
    const dc_session *session;
    const dc_session_options options = {.uses_basic_optimization = true, .thread_count = 1};
    assert_ok(f, dc_session_open_model(f->pool, ort, model, &options, &session, &f->err));
    return session;
}

/* Values from -4 to 4. With `has_special_values`, the last one and a few others are NaN, infinite
 * or zero of either sign. */
static dc_ort_value *create_input(fixture *f, const dc_ort *ort, dc_type type,
                                  bool has_special_values)
{
    static const double special_values[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0};
    dc_ort_value *input = dc_ort_value_new(f->pool, ort);
    assert_ok(f, dc_ort_value_allocate(input, NULL, &type, &f->err));
    size_t count = dc_type_count_elements(&type);
    for (size_t i = 0; i < count; i++) {
        double value = 8 * dc_random_uniform(&f->random) - 4;
        if (has_special_values && (i + 1 == count || dc_random_below(&f->random, 100) == 0))
            value = special_values[dc_random_below(&f->random, DC_ARRAY_SIZE(special_values))];
        dc_element_store(type.element, input->data, i, value);
    }
    return input;
}

static const dc_ort_value *run_session(fixture *f, const dc_session *session,
                                       const dc_ort_value *input, const char *output_name)
{
    const dc_ort *ort = session->ort;
    dc_ort_value *output = dc_ort_value_new(f->pool, ort);
    OrtStatus *status =
        ort->api->Run(session->handle, NULL, (const char *[]){"x"},
                      (const OrtValue *[]){input->handle}, 1, &output_name, 1, &output->handle);
    assert_ok(f, dc_ort_check_status(ort, status, session->path, &f->err));
    assert_ok(f, dc_ort_value_read_info(output, &f->err));
    return output;
}

/* Inserts fences, and compares the outputs with the original's bit for bit. An input of rank 4 is
 * tested with several row counts. */
static const dc_model *check_fences(fixture *f, const dc_ort *ort, const dc_model *model,
                                    dc_type input_type, const dc_barrier_spec *specs, size_t count)
{
    static const int64_t row_counts[] = {ROW_COUNT, 1, 5, 8, 9, ROW_COUNT + 11};
    const dc_model *split = insert_barriers(f, model, specs, count);
    const dc_session *original_session = create_session(f, ort, model);
    const dc_session *fenced_session = create_session(f, ort, split);
    for (size_t i = 0; i < count; i++)
        check_dependency(f, split, &specs[i], i, "y");
    for (size_t i = 0; i < 2 * DC_ARRAY_SIZE(row_counts); i++) {
        if (input_type.rank == image_type.rank)
            input_type.dims[DC_ROW_AXIS] = row_counts[i / 2];
        const dc_ort_value *input = create_input(f, ort, input_type, i % 2);
        for (size_t k = 0; k < 2; k++) {
            const dc_ort_value *expected = run_session(f, original_session, input, k ? "z" : "y");
            const dc_ort_value *actual = run_session(f, fenced_session, input, k ? "z" : "y");
            assert_string_equal(dc_type_format(f->pool, &actual->type),
                                dc_type_format(f->pool, &expected->type));
            assert_memory_equal(actual->data, expected->data, dc_type_count_bytes(&actual->type));
        }
    }
    return split;
}

/* Up to three fences on `t`, each for another strip of DC_TILE_ROWS rows, in random order and
 * with random options. */
static size_t generate_strip_fences(fixture *f, const dc_model *model, dc_element_type element,
                                    dc_barrier_spec *specs)
{
    enum { STRIP_COUNT = ROW_COUNT / DC_TILE_ROWS };
    static const uint32_t step_counts[] = {0, 1, DC_MAX_STEPS_PER_OP + 1};
    size_t count = 1 + f->seed % STRIP_COUNT;
    double on_chip_bytes = dc_random_below(&f->random, 2) ? INFINITY : 1;
    dc_type type = image_type;
    type.element = element;
    uint32_t first_strip = dc_random_below(&f->random, STRIP_COUNT);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t first_row = (first_strip + i) % STRIP_COUNT * DC_TILE_ROWS;
        specs[i] = create_fence(f, model, "t", type, first_row, on_chip_bytes);
        specs[i].step_count = step_counts[dc_random_below(&f->random, DC_ARRAY_SIZE(step_counts))];
        if (dc_random_below(&f->random, 3) == 0)
            specs[i].channel_axis = 0;
    }
    return count;
}

static void test_strip_fences_on_float_image_are_bit_exact(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, 30)) {
        const dc_model *model = open_model(f, f->seed % 2 ? IMAGE_MODEL("bias") : IMAGE_MODEL(""));
        dc_barrier_spec specs[ROW_COUNT / DC_TILE_ROWS];
        size_t count = generate_strip_fences(f, model, DC_FLOAT32, specs);
        check_fences(f, ort, model, image_type, specs, count);
    }
}

#define SCALED_SILU "weight half float32[]; Sigmoid c -> s; Mul c s -> m; Mul m half -> a;"

/* Fences between a Conv's output channels (cuts) in random order, alone or combined with a fence on
 * the same layer's bias or input. */
static void test_fences_inside_layer_are_bit_exact(void **state)
{
    static const char *const descriptions[] = {
        IMAGE_INPUT CONV_WEIGHTS "Neg x -> t; Conv t w bias -> y; Neg t -> z",
        IMAGE_INPUT CONV_WEIGHTS "Neg x -> t; Conv t w bias -> c; Relu c -> y; Neg y -> z",
        IMAGE_INPUT CONV_WEIGHTS "Neg x -> t; Conv t w bias -> c;" SCALED_SILU
                                 "Add a t -> y; Neg a -> z",
    };
    enum { MAX_CUT_COUNT = 3, CUT_STRIDE = 8 };
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, 27)) {
        const dc_model *model = open_model(f, descriptions[f->seed % DC_ARRAY_SIZE(descriptions)]);
        dc_barrier_spec specs[MAX_CUT_COUNT + 1];
        size_t count = 1 + dc_random_below(&f->random, MAX_CUT_COUNT);
        uint32_t first_cut = dc_random_below(&f->random, MAX_CUT_COUNT);
        for (uint32_t i = 0; i < count; i++) {
            specs[i] = create_spec(f, model, "t", image_type, DC_FENCE_IN_LAYER);
            specs[i].layer = find_tensor(model, "t")->consumers.items[0];
            specs[i].first_channel = CUT_STRIDE * (1 + (first_cut + i) % MAX_CUT_COUNT);
        }
        uint32_t other_kind = dc_random_below(&f->random, 3);
        if (other_kind != DC_FENCE_IN_LAYER)
            specs[count++] = create_spec(f, model, "t", image_type, (dc_barrier_kind)other_kind);
        check_fences(f, ort, model, image_type, specs, count);
    }
}

/* 16-bit quantization needs opset 21. The input saturates the 8-bit types at both ends. */
static const dc_model *open_quantized_model(fixture *f, dc_element_type element, bool has_cast)
{
    float scale = dc_element_get_size(element) == 1 ? 0.02f : 1e-4f;
    char zero_point[2];
    dc_element_store(element, zero_point, 0,
                     dc_element_get_numpy_kind(element) == 'i' ? -7 : round(2.2 / scale));
    write_test_file(f, "scale.bin", (dc_str){.data = (char *)&scale, .size = sizeof scale});
    write_test_file(f, "zero.bin",
                    (dc_str){.data = zero_point, .size = dc_element_get_size(element)});
    const char *description = dc_format(
        f->pool,
        IMAGE_INPUT CONV_WEIGHTS "weight s float32[]<scale.bin; weight zero %s[]<zero.bin;"
                                 "Neg x -> a; QuantizeLinear a s zero -> t; %s t -> q %s;"
                                 "DequantizeLinear q s zero -> d; Conv d w bias -> y;"
                                 "DequantizeLinear t s zero -> z",
        dc_element_get_name(element), has_cast ? "Cast" : "Identity",
        has_cast ? dc_format(f->pool, "to=%d", element) : "");
    dc_buffer bytes = {.pool = f->pool}, opset = bytes;
    dc_wire_put_except(&bytes, build_test_model(f, description), DC_MODEL_OPSET);
    dc_wire_put_integer(&opset, DC_OPSET_VERSION, dc_element_get_size(element) == 1 ? 17 : 21);
    dc_wire_put_message(&bytes, DC_MODEL_OPSET, &opset);
    const dc_model *model;
    assert_ok(f, try_open_model(f, dc_buffer_get_str(&bytes), &model));
    return model;
}

static void test_fences_on_quantized_image_are_bit_exact(void **state)
{
    static const dc_element_type element_types[] = {DC_UINT8, DC_INT8, DC_UINT16, DC_INT16};
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, 24)) {
        dc_element_type element = element_types[f->seed % DC_ARRAY_SIZE(element_types)];
        const dc_model *model = open_quantized_model(f, element, f->seed > 12);
        dc_barrier_spec specs[ROW_COUNT / DC_TILE_ROWS];
        size_t count = generate_strip_fences(f, model, element, specs);
        check_fences(f, ort, model, image_type, specs, count);
    }
}

static void test_fences_preserve_rank_and_element_type(void **state)
{
    static const dc_type types[] = {
        {.element = DC_FLOAT32},
        {.element = DC_FLOAT32, .rank = 1, .dims = {5}},
        {.element = DC_FLOAT32, .rank = 2, .dims = {2, CHANNEL_COUNT}},
        {.element = DC_FLOAT16, .rank = 2, .dims = {2, CHANNEL_COUNT}},
        {.element = DC_FLOAT64, .rank = 3, .dims = {2, 11, CHANNEL_COUNT}},
        {.element = DC_FLOAT32, .rank = 5, .dims = {1, 2, 3, 2, 2}},
    };
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, DC_ARRAY_SIZE(types))) {
        dc_type type = types[f->seed % DC_ARRAY_SIZE(types)];
        const dc_model *model = open_model(
            f, dc_format(f->pool,
                         "input x %s; Neg x -> t; Abs t -> y; Add t t -> z; output y; output z",
                         dc_type_format(f->pool, &type)));
        dc_barrier_spec spec = create_spec(f, model, "t", type, DC_FENCE_ON_BLOCK);
        check_fences(f, ort, model, type, &spec, 1);
    }
}

/* Both consumers of `t` share one bias with the layers before and after them. */
static void test_shared_bias_is_gated_only_for_fenced_layers(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    const dc_model *model =
        open_model(f, IMAGE_INPUT CONV_WEIGHTS "Conv x w bias -> t; Conv t w bias -> u;"
                                               "Conv t w bias -> z; Conv u w bias -> y");
    const dc_barrier_spec specs[] = {create_spec(f, model, "u", image_type, DC_FENCE_ON_BIAS),
                                     create_spec(f, model, "t", image_type, DC_FENCE_ON_BIAS)};
    const dc_model *split = check_fences(f, ort, model, image_type, specs, DC_ARRAY_SIZE(specs));
    static const struct {
        const char *output, *bias;
    } layers[] = {{"t", "bias"},
                  {"u", DC_BARRIER_PREFIX "1/out:bias"},
                  {"z", DC_BARRIER_PREFIX "1/out:bias"},
                  {"y", DC_BARRIER_PREFIX "0/out:bias"}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(layers); i++)
        assert_text(dc_node_get_input(split, find_producer(split, layers[i].output), 2)->name,
                    layers[i].bias);
}

static void test_fences_on_matmul_bias_are_bit_exact(void **state)
{
    static const char *const layers[] = {"MatMul t w -> p; Add bias p -> y", "Gemm t w bias -> y"};
    const dc_type type = {.element = DC_FLOAT32, .rank = 2, .dims = {3, 8}};
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, DC_ARRAY_SIZE(layers))) {
        const dc_model *model = open_model(
            f, dc_format(f->pool,
                         "input x float32[3,8]; weight w float32[8,4]; weight bias float32[4];"
                         "Neg x -> t; Neg t -> z; %s; output y; output z",
                         layers[f->seed - 1]));
        dc_barrier_spec spec = create_spec(f, model, "t", type, DC_FENCE_ON_BIAS);
        check_fences(f, ort, model, type, &spec, 1);
    }
}

static void test_qdq_pair_rounds_and_clamps_to_range(void **state)
{
    static const dc_element_type element_types[] = {DC_FLOAT32, DC_FLOAT16};
    const float low = -1, high = 4.1f; /* 255 steps of 0.02, with a level at 0 */
    fixture *f = *state;
    const dc_ort *ort = open_ort(f);
    while (next_seed(f, DC_ARRAY_SIZE(element_types))) {
        dc_type type = {.element = element_types[f->seed - 1], .rank = 1, .dims = {500}};
        const dc_model *model =
            open_model(f, dc_format(f->pool, "input x %s; Neg x -> t; Neg t -> y; output y",
                                    dc_type_format(f->pool, &type)));
        dc_barrier_spec spec = create_spec(f, model, "t", type, DC_QDQ_PAIR);
        spec.low = low;
        spec.high = high;
        const dc_session *session = create_session(f, ort, insert_barriers(f, model, &spec, 1));
        const dc_ort_value *input = create_input(f, ort, type, false);
        const dc_ort_value *output = run_session(f, session, input, "y");
        for (size_t i = 0; i < dc_type_count_elements(&type); i++) {
            double value = -dc_element_load(type.element, output->data, i);
            assert_near(value, fmax(-dc_element_load(type.element, input->data, i), low), 0.0125);
            assert_near(remainder(value, 0.02), 0, 0.0025);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_strip_fences_on_float_image_are_bit_exact),
        TEST(test_fences_inside_layer_are_bit_exact),
        TEST(test_fences_on_quantized_image_are_bit_exact),
        TEST(test_fences_preserve_rank_and_element_type),
        TEST(test_shared_bias_is_gated_only_for_fenced_layers),
        TEST(test_fences_on_matmul_bias_are_bit_exact),
        TEST(test_qdq_pair_rounds_and_clamps_to_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
