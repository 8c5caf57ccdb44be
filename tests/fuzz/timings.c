/* Fuzzes the readers of profilers' per-layer timings, the matching of layers to ONNX nodes, and
 * their alignment with a current waveform. A run is one inference. */
#include "driver/target.h"

#include "power/align.h"
#include "power/clock_match.h"

#include <math.h>

static void put_string_field(dc_buffer *message, uint32_t field_number, const char *text)
{
    dc_wire_put_bytes(message, field_number, dc_str_from_cstr(text));
}

/* Builds a chain of Relu nodes with scoped, empty and suffixed names. The field numbers are those
 * of onnx.proto. */
static decrest_status build_model(dc_pool *pool, const dc_model **model, decrest_error *err)
{
    static const char *const names[] = {"/stem/Conv", "/blocks/blocks.0/Relu", "", "Add_1"};
    static const char *const tensors[] = {"x", "a", "b", "c", "y"};
    const dc_buffer empty_buffer = {.pool = pool};
    dc_buffer graph = empty_buffer, input = empty_buffer, output = empty_buffer,
              opset = empty_buffer, bytes = empty_buffer;
    for (size_t i = 0; i < DC_ARRAY_SIZE(names); i++) {
        dc_buffer node = empty_buffer;
        put_string_field(&node, 1, tensors[i]);
        put_string_field(&node, 2, tensors[i + 1]);
        put_string_field(&node, 3, names[i]);
        put_string_field(&node, 4, "Relu");
        dc_wire_put_message(&graph, 1, &node);
    }
    put_string_field(&input, 1, "x");
    put_string_field(&output, 1, "y");
    dc_wire_put_message(&graph, 11, &input);
    dc_wire_put_message(&graph, 12, &output);
    dc_wire_put_integer(&opset, 2, 17);
    dc_wire_put_integer(&bytes, 1, 8);
    dc_wire_put_message(&bytes, 7, &graph);
    dc_wire_put_message(&bytes, 8, &opset);
    dc_file *file;
    DC_CHECK_ALLOC(!bytes.has_failed && (file = DC_NEW(pool, dc_file, 1)));
    *file = (dc_file){.path = "model.onnx", .bytes = dc_buffer_get_str(&bytes), .descriptor = -1};
    return dc_model_read(pool, file, model, err);
}

static void check_run(const dc_timed_run *run, const dc_model *model)
{
    double previous_start_s = run->start_s;
    FUZZ_CHECK(run->layer_count > 0 && run->start_s < run->end_s && isfinite(run->end_s));
    for (const dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count;
         layer++) {
        FUZZ_CHECK(previous_start_s <= layer->start_s && layer->start_s <= layer->end_s &&
                   layer->end_s <= run->end_s);
        FUZZ_CHECK(layer->first_node == DC_NONE || (layer->first_node <= layer->last_node &&
                                                    layer->last_node < model->nodes.count));
        previous_start_s = layer->start_s;
    }
}

static decrest_status check_alignment(dc_pool *pool, const dc_timings *timings, decrest_error *err)
{
    static const float amperes[] = {0, 1, 1, 3, 3, 3, 2, 2, 1, 1, 1, 0};
    dc_interval inferences[] = {{0.001, 0.011}, {0.02, 0.03}, {0.045, 0.055}};
    dc_layer_timeline timeline;
    dc_prefix_sums waveform;
    dc_layer_alignment alignment;
    DC_TRY(dc_layer_timeline_create(pool, timings, NAN, &timeline, err));
    DC_TRY(dc_prefix_sums_create(pool, amperes, DC_ARRAY_SIZE(amperes), (dc_interval){0, 0.012},
                                 &waveform, err));
    DC_TRY(dc_layer_timeline_align(pool, &timeline, &waveform, inferences[0],
                                   timeline.layer_count % 8 == 7, &alignment, err));
    FUZZ_CHECK(dc_get_duration(alignment.run) > 0);
    FUZZ_CHECK(alignment.confidence >= 0 && alignment.confidence <= 1);
    if (timeline.runs.count) {
        dc_interval_list inference_list = {.items = inferences, .count = DC_ARRAY_SIZE(inferences)};
        dc_clock_match clock_match = dc_match_clocks(&timeline.runs, &inference_list, 0);
        FUZZ_CHECK(!clock_match.is_matched || isfinite(clock_match.offset_s));
    }
    return DECREST_OK;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    const dc_model *model;
    dc_timings timings;
    double unmatched_fraction;
    DC_TRY(dc_file_map(pool, path, &file, err));
    DC_TRY(dc_timings_read(pool, path, file->bytes.size % 2 ? "ms" : NULL, &timings, err));
    decrest_status status = build_model(pool, &model, err);
    FUZZ_CHECK(status != DECREST_BAD_INPUT);
    DC_TRY(status);
    DC_TRY(dc_timings_match(pool, &timings, model, &unmatched_fraction, err));
    FUZZ_CHECK(timings.runs.count > 0 && unmatched_fraction >= 0 && unmatched_fraction <= 1);
    for (size_t i = 0; i < timings.runs.count; i++)
        check_run(&timings.runs.items[i], model);
    return check_alignment(pool, &timings, err);
}
