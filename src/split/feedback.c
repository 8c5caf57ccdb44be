#include "split/feedback.h"

/* A candidate's schedule, in which each barrier's pause can be scaled without recompiling. */
typedef struct {
    const dc_candidate_model *candidate;
    const dc_device *device;
    dc_schedule schedule;          /* a copy */
    dc_time_span *spans;           /* by op, with the pauses */
    dc_time_span *reference_spans; /* by op, with all pauses scaled to 0 */
} schedule_editor;

/* Sets each barrier's pause to factors[barrier] times its compiled duration. */
static void scale_pauses(schedule_editor *editor, const double *factors)
{
    const dc_split_build *build = &editor->candidate->build;
    const dc_device *device = editor->device;
    double overhead_bytes = device->vector_overhead_bytes / device->softmax_factor;
    for (size_t i = 0; i < editor->schedule.ops.count; i++) {
        const dc_op *op = &build->compiled->schedule.ops.items[i];
        if (!op->is_pause || op->unit != DC_HTP_VECTOR)
            continue;
        /* The number of ops grows with a pause too, so their overhead is scaled as well. */
        double fixed_bytes = op->kernel_class == DC_KERNEL_SOFTMAX ? overhead_bytes : 0;
        double factor = factors[build->barriers.number_by_node[op->node_index]];
        editor->schedule.ops.items[i].on_chip_bytes =
            (op->on_chip_bytes + fixed_bytes) * factor - fixed_bytes;
    }
}

/* The delay, relative to the reference, of the nearest matrix-unit op from `op_index` in
 * `direction` (1 or -1). With none, it is 0 at the schedule's start and `added_s` at its end. */
static double compute_shift_s(const schedule_editor *editor, uint32_t op_index, int direction,
                              double added_s)
{
    for (int64_t i = op_index; i >= 0 && i < (int64_t)editor->schedule.ops.count; i += direction)
        if (editor->schedule.ops.items[i].unit == DC_HTP_MATRIX)
            return editor->spans[i].start_s - editor->reference_spans[i].start_s;
    return direction < 0 ? 0 : added_s;
}

/* Divides `added_s`, the latency of editor->spans beyond the reference, among the barriers. */
static void attribute_delays(const schedule_editor *editor, double added_s,
                             const double *max_delays_s, double *delays_s)
{
    size_t count = editor->candidate->barrier_config.count;
    double sum_s = 0;
    for (size_t i = 0; i < count; i++) {
        const dc_barrier_position *position = &editor->candidate->build.positions[i];
        delays_s[i] = 0;
        if (position->first_pause_op != DC_NONE)
            delays_s[i] = compute_shift_s(editor, position->last_op, 1, added_s) -
                          compute_shift_s(editor, position->first_pause_op, -1, added_s);
        delays_s[i] = fmin(fmax(delays_s[i], 0), max_delays_s[i]);
        sum_s += delays_s[i];
    }
    for (size_t i = 0; sum_s > 0 && i < count; i++)
        delays_s[i] = fmin(delays_s[i] * added_s / sum_s, max_delays_s[i]);
}

/* Fills in `responses`, and leaves the schedule with each pause shortened to its slack. */
static void compute_responses(schedule_editor *editor, const dc_insertion_points *points,
                              const dc_barrier_config *barrier_config, dc_fence_response *responses)
{
    const dc_candidate_model *candidate = editor->candidate;
    double factors[DC_MAX_BARRIERS] = {0}, work_s[DC_MAX_BARRIERS] = {0},
           delays_s[DC_MAX_BARRIERS] = {0};
    scale_pauses(editor, factors);
    double added_s =
        -dc_estimate_simulate_schedule(&editor->schedule, editor->device, editor->reference_spans);
    for (size_t i = 0; i < barrier_config->count; i++) {
        double compiled_s = candidate->build.positions[i].pause_work_s;
        responses[i].step_s =
            compiled_s > 0
                ? compiled_s / candidate->barrier_config.items[i].step_count
                : points->list.items[barrier_config->items[i].insertion_point_index].step_s;
        work_s[i] = barrier_config->items[i].step_count * responses[i].step_s;
        factors[i] = compiled_s > 0 ? work_s[i] / compiled_s : 0;
    }
    scale_pauses(editor, factors);
    added_s += dc_estimate_simulate_schedule(&editor->schedule, editor->device, editor->spans);
    attribute_delays(editor, added_s, work_s, delays_s);
    for (size_t i = 0; i < barrier_config->count; i++) {
        responses[i].slack_s = work_s[i] - delays_s[i];
        factors[i] *= work_s[i] > 0 ? responses[i].slack_s / work_s[i] : 0;
    }
    scale_pauses(editor, factors);
}

static decrest_status locate_points(dc_pool *pool, const dc_validator *validator,
                                    const dc_candidate_model *candidate, const dc_time_span *spans,
                                    double **times_s, decrest_error *err)
{
    dc_layer_index layer_index;
    DC_TRY(dc_layer_index_create(pool, validator->baseline->model, candidate->build.compiled,
                                 validator->baseline->devices, &layer_index, err));
    DC_TRY(dc_insertion_points_locate(pool, validator->points, &layer_index, spans, times_s, err));
    for (size_t i = 0; i < candidate->barrier_config.count; i++) {
        uint32_t op_index = candidate->build.positions[i].last_pause_op;
        if (op_index != DC_NONE)
            (*times_s)[candidate->barrier_config.items[i].insertion_point_index] =
                spans[op_index].end_s;
    }
    return DECREST_OK;
}

static void list_pauses(const dc_barrier_config *barrier_config, dc_feedback *feedback)
{
    feedback->pauses.count = 0;
    for (size_t i = 0; i < barrier_config->count; i++) {
        dc_pause pause = {.insertion_point_index = barrier_config->items[i].insertion_point_index,
                          .duration_s = dc_fence_response_get_delay_s(
                              feedback->responses[i], barrier_config->items[i].step_count)};
        dc_pauses_insert(&feedback->pauses, &feedback->profile, pause);
    }
}

/* Rebases `feedback` on the goal's measured profile. That profile lacks the fences' `overhead_s`,
 * so it is divided among the responses. */
static void transfer_to_capture(const dc_goal *goal, const dc_barrier_config *barrier_config,
                                double overhead_s, dc_feedback *feedback)
{
    feedback->profile = *goal->profile;
    for (size_t i = 0; i < barrier_config->count; i++) {
        dc_fence_response *response = &feedback->responses[i];
        response->step_s *= goal->duration_factor;
        response->slack_s = (response->slack_s - overhead_s / (double)barrier_config->count) *
                            goal->duration_factor;
    }
    list_pauses(barrier_config, feedback);
    feedback->prediction = (dc_prediction){
        .peaks = dc_load_profile_predict_peaks(goal->profile, &feedback->pauses),
        .latency_s = goal->objective.baseline_latency_s + dc_pauses_sum_s(&feedback->pauses)};
}

static decrest_status open_editor(dc_pool *pool, const dc_validator *validator,
                                  const dc_candidate_model *candidate, schedule_editor *editor,
                                  decrest_error *err)
{
    const dc_schedule *schedule = &candidate->build.compiled->schedule;
    size_t op_count = schedule->ops.count;
    *editor = (schedule_editor){
        .candidate = candidate, .device = validator->baseline->devices, .schedule = *schedule};
    DC_CHECK_ALLOC(editor->schedule.ops.items =
                       dc_pool_copy(pool, schedule->ops.items, op_count, sizeof(dc_op)));
    DC_CHECK_ALLOC(editor->spans = DC_NEW(pool, dc_time_span, op_count));
    DC_CHECK_ALLOC(editor->reference_spans = DC_NEW(pool, dc_time_span, op_count));
    return DECREST_OK;
}

decrest_status dc_feedback_create_for_durations(dc_pool *pool, const dc_validator *validator,
                                                const dc_goal *goal,
                                                const dc_candidate_model *candidate,
                                                const dc_barrier_config *barrier_config,
                                                dc_feedback *feedback, decrest_error *err)
{
    schedule_editor editor;
    dc_load_estimate slack_estimate, full_estimate;
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(feedback->responses = DC_NEW(pool, dc_fence_response, barrier_config->count));
    DC_TRY(open_editor(scratch_pool, validator, candidate, &editor, err));
    compute_responses(&editor, validator->points, barrier_config, feedback->responses);
    DC_TRY(dc_load_estimate_create(pool, &editor.schedule, editor.device, &slack_estimate, err));
    if (goal->is_measured) {
        transfer_to_capture(goal, barrier_config,
                            slack_estimate.latency_s - validator->baseline->loads->latency_s,
                            feedback);
    } else {
        double factors[DC_MAX_BARRIERS];
        for (size_t i = 0; i < barrier_config->count; i++)
            factors[i] = barrier_config->items[i].step_count /
                         fmax(1, candidate->barrier_config.items[i].step_count);
        scale_pauses(&editor, factors);
        DC_TRY(dc_load_estimate_create(scratch_pool, &editor.schedule, editor.device,
                                       &full_estimate, err));
        feedback->prediction =
            (dc_prediction){.peaks = full_estimate.peaks, .latency_s = full_estimate.latency_s};
        feedback->profile = slack_estimate.profile;
        DC_TRY(locate_points(pool, validator, candidate, slack_estimate.spans,
                             &feedback->profile.insertion_point_times_s, err));
        list_pauses(barrier_config, feedback);
    }
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

decrest_status dc_feedback_create(const dc_validator *validator, const dc_goal *goal,
                                  const dc_candidate_model *candidate, dc_feedback *feedback,
                                  decrest_error *err)
{
    return dc_feedback_create_for_durations(validator->pool, validator, goal, candidate,
                                            &candidate->barrier_config, feedback, err);
}
