#include "timing/runs.h"

#include <math.h>
#include <stdlib.h>

#define COMPARE_VALUES(a, b) (((a) > (b)) - ((a) < (b)))

typedef int event_comparator(const void *left, const void *right);

/* Within a run, an event precedes those that it encloses. */
static int compare_events_by_nesting(const void *left, const void *right)
{
    const dc_timing_event *a = left, *b = right;
    return a->run_id != b->run_id     ? COMPARE_VALUES(a->run_id, b->run_id)
           : a->start_s != b->start_s ? COMPARE_VALUES(a->start_s, b->start_s)
           : a->is_run != b->is_run   ? COMPARE_VALUES(b->is_run, a->is_run)
           : a->end_s != b->end_s     ? COMPARE_VALUES(b->end_s, a->end_s)
                                      : COMPARE_VALUES(a->file_index, b->file_index);
}

static int compare_events_by_time(const void *left, const void *right)
{
    const dc_timing_event *a = left, *b = right;
    return a->run_id != b->run_id     ? COMPARE_VALUES(a->run_id, b->run_id)
           : a->start_s != b->start_s ? COMPARE_VALUES(a->start_s, b->start_s)
           : a->end_s != b->end_s     ? COMPARE_VALUES(a->end_s, b->end_s)
                                      : COMPARE_VALUES(a->file_index, b->file_index);
}

/* Profilers write nearly sorted events, for which insertion sort is fastest. Stops and returns
 * false if it needs more than four moves per event. */
static bool try_insertion_sort(dc_timing_event *events, size_t count, event_comparator *compare)
{
    for (size_t i = 1, move_count = 0; i < count; i++) {
        size_t target_index = i;
        while (target_index > 0 && compare(&events[target_index - 1], &events[i]) > 0)
            target_index--;
        move_count += i - target_index;
        if (move_count > 4 * count)
            return false;
        if (target_index < i) {
            dc_timing_event event = events[i];
            memmove(events + target_index + 1, events + target_index,
                    (i - target_index) * sizeof event);
            events[target_index] = event;
        }
    }
    return true;
}

/* Removes the discarded events, and sorts the others. */
static void sort_events(dc_timing_reader *reader, event_comparator *compare)
{
    dc_timing_event *events = reader->events.items;
    size_t count = 0;
    for (size_t i = 0; i < reader->events.count; i++)
        if (events[i].run_id != DC_NONE)
            events[count++] = events[i];
    reader->events.count = count;
    if (!try_insertion_sort(events, count, compare))
        qsort(events, count, sizeof *events, compare);
}

/* Returns the number of consecutive events, from `first_index`, with the same run ID. */
static size_t count_run_events(const dc_timing_reader *reader, size_t first_index)
{
    size_t end = first_index;
    while (end < reader->events.count &&
           reader->events.items[end].run_id == reader->events.items[first_index].run_id)
        end++;
    return end - first_index;
}

/* The hash is independent of order, because layers on different threads may be reordered. */
static uint64_t hash_names(const dc_timing_event *events, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash += ((uint64_t)events[i].name_id + 1) * (events[i].name_id + 1);
    return hash;
}

decrest_status dc_assign_runs_by_first_name(dc_timing_reader *reader, const char *remedy)
{
    decrest_error *err = reader->err;
    dc_timing_event *events = reader->events.items;
    size_t event_count = reader->events.count;
    uint32_t run_count = 0;
    for (size_t i = 0; i < event_count; i++) {
        run_count += events[i].name_id == events[0].name_id;
        events[i].run_id = run_count;
    }
    size_t expected_count = count_run_events(reader, 0);
    for (size_t first_index = expected_count, count; first_index < event_count;
         first_index += count) {
        count = count_run_events(reader, first_index);
        bool is_truncated_last_run = count < expected_count && first_index + count == event_count;
        if ((count != expected_count && !is_truncated_last_run) ||
            hash_names(events + first_index, count) != hash_names(events, count))
            return dc_timing_reader_fail(reader,
                                         "\"%.200s\" occurs %u times, followed by different "
                                         "layers, so the start of each inference is ambiguous; %s",
                                         reader->names.items[events[0].name_id], run_count, remedy);
    }
    bool *is_name_seen, has_repeated_name = false;
    DC_CHECK_ALLOC(is_name_seen = DC_NEW(reader->scratch_pool, bool, reader->names.count));
    for (size_t i = 0; run_count == 1 && i < event_count; i++) {
        has_repeated_name |= is_name_seen[events[i].name_id];
        is_name_seen[events[i].name_id] = true;
    }
    if (has_repeated_name)
        DC_WARN(&reader->warnings,
                "Names repeat, but the file is read as one inference; if it contains several, %s.",
                remedy);
    return DECREST_OK;
}

/* Tests the midpoint of `inner_event`, because profilers round starts and durations independently.
 * `outer_event` may be NULL. */
static bool is_nested(const dc_timing_event *outer_event, const dc_timing_event *inner_event)
{
    double midpoint_s = (inner_event->start_s + inner_event->end_s) / 2;
    return outer_event &&
           (outer_event->is_run
                ? outer_event->start_s <= midpoint_s && midpoint_s <= outer_event->end_s
                : outer_event->start_s < midpoint_s && midpoint_s < outer_event->end_s);
}

uint32_t dc_find_enclosing_name(dc_timing_reader *reader)
{
    sort_events(reader, compare_events_by_nesting);
    const dc_timing_event *events = reader->events.items, *outer_event = events;
    bool has_child_on_same_thread = false;
    for (size_t i = 0; i < reader->events.count; i++) {
        if (events[i].name_id == outer_event->name_id)
            outer_event = &events[i];
        else if (is_nested(outer_event, &events[i]))
            has_child_on_same_thread |= events[i].thread_id == outer_event->thread_id;
        else
            return DC_NONE;
    }
    return has_child_on_same_thread ? outer_event->name_id : DC_NONE;
}

/* Assigns each event to the latest run on its thread, since runs on several threads may overlap,
 * or else to the latest run on any thread. `thread_runs` is a zeroed array, indexed by thread. */
static void assign_enclosing_runs(dc_timing_reader *reader, const dc_timing_event **thread_runs)
{
    const dc_timing_event *latest_run = NULL;
    for (uint32_t i = 0; i < reader->events.count; i++) {
        dc_timing_event *event = &reader->events.items[i];
        if (event->is_run) {
            event->run_id = i;
            latest_run = thread_runs[event->thread_id] = event;
            continue;
        }
        const dc_timing_event *run =
            thread_runs[event->thread_id] ? thread_runs[event->thread_id] : latest_run;
        event->run_id = is_nested(run, event) ? run->run_id : DC_NONE;
    }
}

/* Whether the first of `count` events encloses both the next, on its thread, and the last. */
static bool is_wrapper(const dc_timing_event *events, size_t count)
{
    return count > 1 && events[0].thread_id == events[1].thread_id &&
           is_nested(&events[0], &events[1]) && is_nested(&events[0], &events[count - 1]);
}

/* Discards the nested events of one run, and returns their number, not counting wrappers.
 * `thread_parents` is a scratch array, indexed by thread. */
static size_t discard_nested_events(dc_timing_event *events, size_t count, bool discards_wrappers,
                                    const dc_timing_event **thread_parents)
{
    size_t first_index = events->is_run ? 1 : 0, nested_count = 0;
    for (; discards_wrappers && is_wrapper(events + first_index, count - first_index);
         first_index++)
        events[first_index].run_id = DC_NONE;
    for (size_t i = first_index; i < count; i++)
        thread_parents[events[i].thread_id] = NULL;
    for (dc_timing_event *event = events + first_index; event < events + count; event++) {
        if (is_nested(thread_parents[event->thread_id], event)) {
            event->run_id = DC_NONE;
            nested_count++;
        } else if (event->end_s > event->start_s) {
            thread_parents[event->thread_id] = event;
        }
    }
    return nested_count;
}

decrest_status dc_assign_runs_by_nesting(dc_timing_reader *reader, uint32_t run_name_id,
                                         bool discards_wrappers)
{
    decrest_error *err = reader->err;
    const dc_timing_event **thread_events;
    uint32_t thread_count = 0;
    for (size_t i = 0; i < reader->events.count; i++) {
        dc_timing_event *event = &reader->events.items[i];
        event->is_run = event->name_id == run_name_id;
        thread_count = event->thread_id < thread_count ? thread_count : event->thread_id + 1;
    }
    DC_CHECK_ALLOC(thread_events =
                       DC_NEW(reader->scratch_pool, const dc_timing_event *, thread_count));
    sort_events(reader, compare_events_by_nesting);
    size_t original_count = reader->events.count, nested_count = 0;
    if (run_name_id != DC_NONE) {
        assign_enclosing_runs(reader, thread_events);
        sort_events(reader, compare_events_by_nesting);
    }
    if (reader->events.count < original_count)
        DC_WARN(&reader->warnings, "Skipped events outside every inference: %zu.",
                original_count - reader->events.count);
    for (size_t first_index = 0, count; first_index < reader->events.count; first_index += count) {
        count = count_run_events(reader, first_index);
        nested_count += discard_nested_events(reader->events.items + first_index, count,
                                              discards_wrappers, thread_events);
    }
    if (nested_count)
        DC_WARN(&reader->warnings, "Skipped events inside another layer: %zu.", nested_count);
    sort_events(reader, compare_events_by_time);
    return DECREST_OK;
}

/* Builds a run from its sorted events. `layers` must have space for `count` elements. */
static dc_timed_run build_run(const dc_timing_reader *reader, const dc_timing_event *events,
                              size_t count, dc_timed_layer *layers)
{
    const char *const *names = reader->names.items;
    dc_timed_run run = {.start_s = events->start_s, .end_s = events->end_s, .layers = layers};
    for (const dc_timing_event *event = events; event < events + count; event++) {
        run.end_s = fmax(run.end_s, event->end_s);
        if (!event->is_run)
            layers[run.layer_count++] = (dc_timed_layer){
                .name = names[event->name_id],
                .start_s = event->start_s,
                .end_s = event->end_s,
                .first_node = DC_NONE,
                .last_node = DC_NONE,
                .first_node_name = event->is_stage ? names[event->first_node_name_id] : NULL,
                .last_node_name = event->is_stage ? names[event->last_node_name_id] : NULL,
            };
    }
    return run;
}

/* Shifts the run to start at 0. Unless `has_seconds`, also scales it to a duration of 1. */
static void normalize_run(dc_timed_run *run, bool has_seconds)
{
    double origin = run->start_s, divisor = has_seconds ? 1 : run->end_s - run->start_s;
    for (dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count; layer++) {
        layer->start_s = (layer->start_s - origin) / divisor;
        layer->end_s = (layer->end_s - origin) / divisor;
    }
    run->start_s = 0;
    run->end_s = (run->end_s - origin) / divisor;
}

/* Names are interned, so their pointers can be compared. */
static bool is_proper_prefix(const dc_timed_run *run, const dc_timed_run *longer_run)
{
    bool is_prefix = run->layer_count < longer_run->layer_count;
    for (size_t i = 0; is_prefix && i < run->layer_count; i++)
        is_prefix = run->layers[i].name == longer_run->layers[i].name;
    return is_prefix;
}

static int compare_runs(const void *left, const void *right)
{
    const dc_timed_run *a = left, *b = right;
    return a->start_s != b->start_s ? COMPARE_VALUES(a->start_s, b->start_s)
                                    : COMPARE_VALUES(a->layers, b->layers);
}

decrest_status dc_build_timed_runs(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    dc_timings *timings = reader->timings;
    dc_timed_layer *layers;
    sort_events(reader, compare_events_by_time);
    DC_CHECK_ALLOC(layers = DC_NEW(reader->result_pool, dc_timed_layer, reader->events.count));
    for (size_t first_index = 0, count; first_index < reader->events.count; first_index += count) {
        count = count_run_events(reader, first_index);
        dc_timed_run run =
            build_run(reader, reader->events.items + first_index, count, layers + first_index);
        if (!run.layer_count || run.end_s == run.start_s)
            continue;
        if (timings->kind != DC_TIMING_ABSOLUTE)
            normalize_run(&run, timings->has_seconds);
        DC_CHECK_ALLOC(DC_PUSH(reader->result_pool, timings->runs, run));
    }
    dc_timed_run *runs = timings->runs.items;
    size_t run_count = timings->runs.count;
    if (!run_count)
        return dc_timing_reader_fail(
            reader, "this %s contains no complete inference with timed layers; record one",
            timings->format);
    qsort(runs, run_count, sizeof *runs, compare_runs);
    if (run_count > 1 && is_proper_prefix(&runs[run_count - 1], &runs[run_count - 2])) {
        timings->runs.count--;
        DC_WARN(&reader->warnings, "The last inference is incomplete, and is skipped.");
    }
    return DECREST_OK;
}
