/* Finding and selecting insertion points for barriers, against the real compiler of Qualcomm's NPU
 * (HTP). A barrier, such as a fence, is a group of inserted nodes that pauses the NPU's matrix
 * unit. */
#include "split/context.h"
#include "split/selection.h"
#include "support.h"

#define CONV(in, out) "Conv " in " w -> " out " pads=1,1,1,1;"
#define MODEL_HEADER "input x float32[1,32,16,16]; weight w float32[32,32,3,3];"

static dc_split_context compile_baseline(fixture *f, const char *description)
{
    static const decrest_verify_options options = {.target.cache_folder = "cache",
                                                   .output_check = DECREST_NOWHERE};
    dc_split_context context;
    assert_ok(
        f, dc_split_context_open(f->pool, open_model(f, description), &options, &context, &f->err));
    assert_ok(f, dc_split_context_compile(f->pool, &context, NULL, 0, &f->err));
    return context;
}

static const char *join_tensor_names(fixture *f, const dc_split_context *context,
                                     const dc_barrier_config *barrier_config)
{
    dc_string_list names = {0};
    for (size_t i = 0; i < barrier_config->count; i++) {
        uint32_t tensor =
            context->points.list.items[barrier_config->items[i].insertion_point_index].fence.tensor;
        dc_str name = context->baseline.model->tensors.items[tensor].name;
        assert_true(DC_PUSH(f->pool, names, dc_str_copy(f->pool, name)));
    }
    return dc_join_strings(f->pool, DC_STRINGS(names), " ");
}

/* The NPU does not support Hardmax, so a fence between two of them adds a graph. */
static void test_retrying_equals_compiling_one_point_at_a_time(void **state)
{
    enum { BARRIER_COUNT = 3 };
    const double pause_s = 0;
    fixture *f = *state;
    dc_split_context context =
        compile_baseline(f, MODEL_HEADER CONV("x", "a")
                                CONV("a", "b") "Hardmax b -> c; Hardmax c -> d; Hardmax d -> e;" //
                         CONV("e", "f") CONV("f", "g") CONV("g", "y") "output y");
    static const char *const ranked_names[] = {"f", "c", "a", "d", "g", "b"};
    dc_barrier_config ranked_config = {.count = DC_ARRAY_SIZE(ranked_names)};
    context.points.list.count = 0;
    for (uint32_t i = 0; i < ranked_config.count; i++) {
        uint32_t tensor;
        assert_ok(f, dc_baseline_find_tensor(&context.baseline, ranked_names[i], &tensor, &f->err));
        assert_ok(f, dc_insertion_points_add(f->pool, &context.baseline,
                                             (dc_explicit_point){.tensor = tensor}, &context.points,
                                             &f->err));
        ranked_config.items[i] = (dc_barrier_config_item){
            .insertion_point_index = i,
            .step_count = dc_insertion_point_count_steps(&context.points.list.items[i], pause_s)};
    }
    dc_validator validator = {.pool = f->pool,
                              .baseline = &context.baseline,
                              .points = &context.points,
                              .test_data = &context.test_data,
                              .form = DECREST_FENCE};
    assert_ok(f, dc_validator_init(&validator, &f->err));

    dc_barrier_config accepted_config = {0};
    for (size_t i = 0; i < ranked_config.count && accepted_config.count < BARRIER_COUNT; i++) {
        dc_candidate_model *candidate;
        accepted_config.items[accepted_config.count++] = ranked_config.items[i];
        assert_ok(f, dc_validator_compile(&validator, &accepted_config, 1, &candidate, &f->err));
        accepted_config.count -= !dc_candidate_model_has_passed(candidate);
    }
    assert_string_equal(join_tensor_names(f, &context, &accepted_config), "f a g");

    /* With a decreasing load, DECREST_PAPR (highest current first) ranks the points in order of
     * time. */
    double currents[] = {9, 8, 7, 6, 5, 4, 3}, times_s[] = {1, 2, 3, 4, 5, 6};
    dc_load_profile profile = {
        .sample_count = DC_ARRAY_SIZE(currents),
        .step_s = 1,
        .waveforms = {{.currents = currents, .time_constant_s = 1e-3, .gain = 1}},
        .waveform_count = 1,
        .insertion_point_times_s = times_s};
    dc_goal goal = {.profile = &profile,
                    .strategy = DECREST_PAPR,
                    .max_barrier_count = BARRIER_COUNT,
                    .max_compiles = 32,
                    .pause_s = pause_s};
    dc_selection selection;
    assert_ok(f, dc_select_with_retries(&validator, &goal, false, &selection, &f->err));
    assert_non_null(selection.candidate);
    assert_string_equal(join_tensor_names(f, &context, &selection.candidate->barrier_config),
                        "f a g");
}

/* There is no insertion point before an activation (a), inside a SiLU (d, e) or before an
 * Add (h, i). */
static void test_insertion_points_precede_matrix_layers(void **state)
{
    fixture *f = *state;
    dc_split_context context = compile_baseline(
        f, MODEL_HEADER CONV("x", "a") "Relu a -> b;" CONV("b", "c") CONV("c", "d") //
        "Sigmoid d -> e; Mul d e -> f; weight v float32[32,32,1,1];"                //
        CONV("f", "g") CONV("g", "h") "Conv f v -> i; Add h i -> j;" CONV("j", "y") "output y");
    dc_barrier_config all_points = {.count = context.points.list.count};
    for (uint32_t i = 0; i < all_points.count; i++)
        all_points.items[i].insertion_point_index = i;
    assert_string_equal(join_tensor_names(f, &context, &all_points), "b c f g j");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_retrying_equals_compiling_one_point_at_a_time),
        TEST(test_insertion_points_precede_matrix_layers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
