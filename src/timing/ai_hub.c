/* Reads a JSON profile from AI Hub, Qualcomm's cloud service for benchmarking models. It has a
 * duration for each layer, and the latency of the inference. */
#include "timing/formats.h"

#include "table/unit.h"
#include "timing/json.h"

#include <math.h>

typedef struct {
    double duration_us;
    double cycles; /* 0 unless the layer ran on the NPU */
} ai_hub_layer;

typedef struct {
    dc_timing_reader *reader;
    double latency_us;
    DC_LIST(ai_hub_layer) layers;
    double total_us;
    double npu_us, npu_cycles; /* the sums over the layers with cycles */
} ai_hub_parser;

enum { KEY_NAME, KEY_UNIT, KEY_TIME, KEY_CYCLES, KEY_COUNT };

static const dc_str keys[KEY_COUNT] = {
    [KEY_NAME] = DC_JSON_KEY("name"),
    [KEY_UNIT] = DC_JSON_KEY("compute_unit"),
    [KEY_TIME] = DC_JSON_KEY("execution_time"),
    [KEY_CYCLES] = DC_JSON_KEY("execution_cycles"),
};

static bool is_valid_cost(double cost)
{
    return cost >= 0 && cost < DC_MAX_EVENT_TIME;
}

static decrest_status visit_layer(void *context, const dc_str *values)
{
    ai_hub_parser *parser = context;
    dc_timing_reader *reader = parser->reader;
    decrest_error *err = reader->err;
    dc_str name;
    DC_TRY(dc_json_decode_string(reader, values[KEY_NAME], &name));
    ai_hub_layer layer = {dc_json_parse_number(values[KEY_TIME]),
                          dc_json_parse_number(values[KEY_CYCLES])};
    if (!name.size || !is_valid_cost(layer.duration_us))
        return dc_timing_reader_fail(reader,
                                     "the layer has no valid \"%s\"; download the profile again",
                                     name.size ? "execution_time" : "name");
    /* The cycles of another compute unit would be of another clock. */
    if (!is_valid_cost(layer.cycles) || dc_name_is_one_of(values[KEY_UNIT], "cpu gpu"))
        layer.cycles = 0;
    parser->total_us += layer.duration_us;
    parser->npu_us += layer.cycles > 0 ? layer.duration_us : 0;
    parser->npu_cycles += layer.cycles;
    DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, parser->layers, layer));
    return dc_timing_reader_add_event(reader, name, (dc_timing_event){0});
}

static void visit_summary(void *context, dc_str value)
{
    ai_hub_parser *parser = context;
    double latency_us =
        dc_json_parse_number(dc_json_find_member(value, "estimated_inference_time"));
    if (is_valid_cost(latency_us))
        parser->latency_us = latency_us;
}

/* Durations are truncated to microseconds, so many are 0. The NPU's total is therefore divided by
 * cycles; if even that is 0, it is what the other layers leave of the latency. */
static void schedule_layers(const ai_hub_parser *parser, double latency_us)
{
    double other_us = parser->total_us - parser->npu_us, npu_us = parser->npu_us;
    if (parser->npu_cycles > 0 && npu_us == 0)
        npu_us = fmax(latency_us - other_us, 1);
    double total_us = other_us + npu_us, end_s = 0;
    for (size_t i = 0; total_us > 0 && i < parser->layers.count; i++) {
        const ai_hub_layer *layer = &parser->layers.items[i];
        dc_timing_event *event = &parser->reader->events.items[i];
        double duration_us =
            layer->cycles > 0 ? npu_us * (layer->cycles / parser->npu_cycles) : layer->duration_us;
        event->start_s = end_s;
        event->end_s = end_s += duration_us / total_us * latency_us / 1e6;
    }
}

decrest_status dc_read_ai_hub_profile(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    ai_hub_parser parser = {.reader = reader};
    dc_json_scan scan = {
        .reader = reader,
        .array_key = "execution_detail",
        .keys = keys,
        .key_count = KEY_COUNT,
        .visit_item = visit_layer,
        .visit_member = visit_summary,
        .context = &parser,
    };
    DC_TRY(dc_json_scan_array(&scan));
    double latency_us = parser.latency_us > 0 ? parser.latency_us : parser.total_us;
    schedule_layers(&parser, latency_us);
    reader->timings->kind = DC_TIMING_DURATIONS_ONLY;
    DC_WARN(&reader->warnings,
            "The layer durations add up to %.0f us. They are scaled to the latency of %.0f us and "
            "placed back to back, so the timeline is approximate.",
            parser.total_us, latency_us);
    return DECREST_OK;
}
