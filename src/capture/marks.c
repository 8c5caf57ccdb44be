#include "capture/marks.h"

#include "base/options.h"
#include "base/quantile.h"
#include "base/text.h"

#include <jansson.h>
#include <math.h>

enum { MAX_MARKS_BYTES = 4 << 20 };

#define MIN_UNIX_TIME_S 1e8 /* a smaller mark is relative to the first sample of the file */

/* Makes the pulses relative to `origin_s`, clips them to `duration_s`, and removes empty ones. */
static void clip_pulses(dc_interval_list *pulses, double origin_s, double duration_s)
{
    size_t count = 0;
    for (size_t i = 0; i < pulses->count; i++) {
        dc_interval pulse = {fmax(pulses->items[i].start_s - origin_s, 0),
                             fmin(pulses->items[i].end_s - origin_s, duration_s)};
        if (pulse.end_s > pulse.start_s)
            pulses->items[count++] = pulse;
    }
    pulses->count = count;
}

static bool has_edge(const dc_interval_list *pulses, double duration_s)
{
    return pulses->count && (pulses->items[0].start_s > 0 || pulses->items[0].end_s < duration_s);
}

/* Reports why options->marker is unusable. With that option, it is the only entry in reader->pins,
 * if the file has it. */
static decrest_status fail_unusable_marker(const dc_capture_reader *reader, decrest_error *err)
{
    const char *name = reader->options->marker;
    if (!reader->pin_count)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: the marker \"%s\" is not in the file; omit %s",
                       reader->path, name, DC_OPTION(marker));
    if (reader->pins[0].has_overflowed)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the marker \"%s\" has more than %d pulses; select a range with %s and "
                       "%s",
                       reader->path, name, DC_MAX_PIN_PULSES, DC_OPTION(from_s), DC_OPTION(to_s));
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the marker \"%s\" never changes; set %s to another pin, or omit it",
                   reader->path, name, DC_OPTION(marker));
}

/* The marker is the only pin that changes in the selected range. */
static decrest_status select_marker(dc_capture_reader *reader, decrest_error *err)
{
    dc_capture *capture = reader->capture;
    const dc_pin *marker = NULL;
    dc_string_list candidates = {0};
    for (dc_pin *pin = reader->pins; pin < reader->pins + reader->pin_count; pin++) {
        clip_pulses(&pin->pulses, capture->resampler->origin_s, capture->raw.duration_s);
        if (!pin->has_overflowed && has_edge(&pin->pulses, capture->raw.duration_s)) {
            DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, candidates, pin->name));
            marker = pin;
        }
    }
    if (!marker)
        return reader->options->marker ? fail_unusable_marker(reader, err) : DECREST_OK;
    if (candidates.count > 1) {
        const char *pin_names;
        DC_CHECK_ALLOC(pin_names =
                           dc_join_strings(reader->scratch_pool, DC_STRINGS(candidates), ", "));
        DC_WARN(&reader->warnings, "Several pins change (%s); select one with %s.", pin_names,
                DC_OPTION(marker));
        return DECREST_OK;
    }
    capture->pulses.count = capture->pulses.capacity = marker->pulses.count;
    DC_CHECK_ALLOC(capture->marker = dc_format(reader->result_pool, "%s", marker->name));
    DC_CHECK_ALLOC(capture->pulses.items = dc_pool_copy(reader->result_pool, marker->pulses.items,
                                                        marker->pulses.count, sizeof(dc_interval)));
    return DECREST_OK;
}

static void release_json(void *resource)
{
    json_decref(*(json_t **)resource);
}

/* Replaces capture->marks_s, with times relative to the first sample of the file. */
static decrest_status load_marks_file(dc_capture_reader *reader, const char *path,
                                      decrest_error *err)
{
    static const char format_hint[] =
        "expected a JSON array of times in seconds, such as [0.5, 1.25]";
    dc_capture *capture = reader->capture;
    dc_str text;
    json_t **array;
    json_error_t json_error;
    DC_TRY(dc_text_read(reader->scratch_pool, path, MAX_MARKS_BYTES, &text, err));
    DC_CHECK_ALLOC(array = (json_t **)dc_pool_alloc_resource(reader->scratch_pool, sizeof(json_t *),
                                                             release_json));
    *array = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL, &json_error);
    if (!*array)
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%d: %s; %s", path, json_error.line,
                       json_error.text, format_hint);
    if (json_array_size(*array) == 0)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: the file has no marks; %s", path, format_hint);

    double file_start_s = capture->raw.start_s - capture->resampler->origin_s;
    capture->marks_s.count = 0;
    for (size_t i = 0; i < json_array_size(*array); i++) {
        const json_t *mark = json_array_get(*array, i);
        if (!json_is_real(mark))
            return dc_fail(err, DECREST_BAD_INPUT, "%s: item %zu is not a number; %s", path, i + 1,
                           format_hint);
        double time_s = json_real_value(mark);
        DC_CHECK_ALLOC(DC_PUSH(reader->result_pool, capture->marks_s,
                               time_s > MIN_UNIX_TIME_S ? time_s - file_start_s : time_s));
    }
    return DECREST_OK;
}

decrest_status dc_capture_reader_resolve_marks(dc_capture_reader *reader, decrest_error *err)
{
    dc_capture *capture = reader->capture;
    if (reader->marks_path)
        DC_TRY(load_marks_file(reader, reader->marks_path, err));
    for (size_t i = 0; i < capture->marks_s.count; i++)
        capture->marks_s.items[i] -= capture->resampler->origin_s;
    dc_sort_doubles(capture->marks_s.items, capture->marks_s.count);
    return select_marker(reader, err);
}
