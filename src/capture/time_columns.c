#include "capture/time_columns.h"

#include "base/options.h"
#include "table/scanner.h"

#include <math.h>

static const char time_words[] = "time times timestamp timestamps stamp datetime t ts x elapsed";
static const char duration_keywords[] =
    "cpu gpu user system process busy active idle total cumulative";

static dc_str trim_trailing_digits(dc_str name)
{
    while (name.size && dc_starts_with_digit(dc_str_skip(name, name.size - 1)))
        name.size--;
    return name;
}

/* Whether the names differ at most in a trailing number, as "Time" and "Time.1" do. */
static bool have_same_stem(const dc_column_sample *sample, uint32_t a, uint32_t b)
{
    return dc_name_equal(trim_trailing_digits(sample->columns[a].header.name),
                         trim_trailing_digits(sample->columns[b].header.name));
}

/* Counts the words by which a time column names the channel in `column`. Numbers do not count,
 * because pandas appends them to duplicate headers. */
static size_t count_shared_words(const dc_column_sample *sample, uint32_t time_column,
                                 uint32_t column)
{
    size_t count = 0;
    dc_str time_name = sample->columns[time_column].header.name;
    for (dc_str word; (word = dc_consume_word(&time_name)).size;) {
        if (dc_name_is_one_of(word, time_words) || trim_trailing_digits(word).size == 0)
            continue;
        for (dc_str name = sample->columns[column].header.name; name.size;)
            count += dc_name_equal(word, dc_consume_word(&name));
    }
    return count;
}

static bool is_named_after_channel(const dc_column_sample *sample, uint32_t time_column)
{
    for (uint32_t i = 0; i < sample->column_count; i++)
        if (sample->columns[i].quantity != DC_SECONDS && count_shared_words(sample, time_column, i))
            return true;
    return false;
}

/* Whether the increasing `column` is another channel's clock than `first_column`. Otherwise it is
 * the same clock in another notation, or an accumulated duration such as CPU time. */
static bool is_separate_clock(const dc_column_sample *sample, uint32_t first_column,
                              uint32_t column)
{
    if (have_same_stem(sample, first_column, column) ||
        (is_named_after_channel(sample, first_column) && is_named_after_channel(sample, column)))
        return true;
    dc_column_trend first = dc_column_sample_compute_trend(sample, first_column);
    dc_column_trend trend = dc_column_sample_compute_trend(sample, column);
    dc_physical_unit first_unit = sample->columns[first_column].unit;
    dc_physical_unit unit = sample->columns[column].unit;
    if (fabs((double)trend.value_count - (double)first.value_count) > 2)
        return true;
    double first_span_s = first.mean_step * first_unit.scale * (double)first.value_count;
    double span_s = trend.mean_step * unit.scale * (double)first.value_count;
    /* A wall clock may have a resolution of one second. */
    double tolerance_s =
        0.05 * span_s + (sample->columns[first_column].first_value.kind == DC_CELL_DATE ? 1 : 0);
    bool is_duration = !trend.is_regular &&
                       dc_name_contains_any(sample->columns[column].header.name, duration_keywords);
    return first_unit.quantity == unit.quantity && fabs(span_s - first_span_s) > tolerance_s &&
           !is_duration;
}

dc_time_columns dc_find_time_columns(const dc_column_sample *sample)
{
    dc_time_columns candidates = {0}, clocks = {0};
    for (uint32_t i = 0; i < sample->column_count; i++)
        if (dc_column_sample_is_candidate(sample, i) && sample->columns[i].quantity == DC_SECONDS)
            candidates.items[candidates.count++] = i;
    for (size_t i = 0; i < candidates.count && candidates.count > 1; i++) {
        uint32_t column = candidates.items[i];
        if (dc_column_sample_compute_trend(sample, column).is_increasing &&
            (!clocks.count || is_separate_clock(sample, clocks.items[0], column)))
            clocks.items[clocks.count++] = column;
    }
    if (!clocks.count && candidates.count)
        clocks.items[clocks.count++] = candidates.items[0];
    return clocks;
}

/* Finds the time column that shares the most words with `column`. Returns false for a tie. */
static bool pair_by_name(const dc_column_sample *sample, const dc_time_columns *time_columns,
                         uint32_t column, uint32_t *time_column)
{
    size_t best_index = 0, max_count = 0;
    bool is_unique = false;
    for (size_t i = 0; i < time_columns->count; i++) {
        size_t count = count_shared_words(sample, time_columns->items[i], column);
        if (count >= max_count) {
            is_unique = count > max_count;
            best_index = i;
            max_count = count;
        }
    }
    *time_column = time_columns->items[best_index];
    return is_unique;
}

static bool has_channel(const dc_column_sample *sample, uint32_t begin, uint32_t end)
{
    for (uint32_t i = begin; i < end; i++)
        if (sample->columns[i].first_value.kind == DC_CELL_NUMBER &&
            sample->columns[i].quantity != DC_SECONDS)
            return true;
    return false;
}

/* The layouts are t,a,t,b and a,t,b,t and t,t,a,b. */
static uint32_t pair_by_position(const dc_column_sample *sample,
                                 const dc_time_columns *time_columns, uint32_t column)
{
    const uint32_t *items = time_columns->items;
    size_t count = time_columns->count, preceding_count = 0;
    uint32_t first = items[0], last = items[count - 1];
    while (preceding_count < count && items[preceding_count] < column)
        preceding_count++;
    if (last - first == count - 1) {
        size_t index = column > last ? column - last - 1 : column + count - first;
        return index < count && have_same_stem(sample, first, last) ? items[index] : first;
    }
    if (preceding_count < count && has_channel(sample, 0, first) &&
        !has_channel(sample, last, sample->column_count))
        return items[preceding_count];
    return items[preceding_count ? preceding_count - 1 : 0];
}

uint32_t dc_pair_time_column(const dc_column_sample *sample, const dc_time_columns *time_columns,
                             uint32_t column)
{
    if (time_columns->count <= 1)
        return time_columns->count ? time_columns->items[0] : DC_NONE;
    uint32_t time_column;
    return pair_by_name(sample, time_columns, column, &time_column)
               ? time_column
               : pair_by_position(sample, time_columns, column);
}

static bool has_unparsed_times(const dc_column_profile *profile)
{
    return profile->first_value.kind == DC_CELL_TEXT && profile->first_cell.size &&
           (profile->quantity == DC_SECONDS ||
            dc_str_matches_glob(profile->first_cell, dc_str_from_cstr("*[0-9]:[0-9][0-9]*")));
}

/* Whether `column` increases like a time, and unlike a sample index. */
static bool resembles_time(const dc_column_sample *sample, uint32_t column)
{
    const dc_column_profile *profile = &sample->columns[column];
    if (!dc_column_sample_is_candidate(sample, column) || profile->quantity ||
        profile->is_unrelated || sample->column_count == 1)
        return false;
    dc_column_trend trend = dc_column_sample_compute_trend(sample, column);
    return trend.is_increasing &&
           !(trend.mean_step == 1 && dc_is_sample_index_name(profile->header.name));
}

decrest_status dc_fail_no_time_column(const dc_column_sample *sample, decrest_error *err)
{
    const char *path = sample->reader->path;
    for (uint32_t i = 0; i < sample->column_count; i++)
        if (has_unparsed_times(&sample->columns[i]))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s:%zu: column %u: \"%.*s\" is not a known notation of time; save the "
                           "times as seconds, or in the form 2024-01-31 12:00:00.5",
                           path, sample->format->body_line, i + 1,
                           DC_CELL_ARG(sample->columns[i].first_cell));
    if (resembles_time(sample, 0) && dc_column_sample_compute_trend(sample, 0).mean_step == 1)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: no time column, but column 1 counts up by 1; set %s if it is a time, or "
            "%s if it is a sample index",
            path, DC_OPTION(time_unit), DC_OPTION(rate_hz));
    if (resembles_time(sample, 0))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: no time column, but column 1 increases; if it is the time, set %s to "
                       "its unit",
                       path, DC_OPTION(time_unit));
    for (uint32_t i = 1; i < sample->column_count; i++)
        if (resembles_time(sample, i))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: no time column, but column %u increases; if it is the time, give "
                           "it a header with its unit, such as \"time (ms)\"",
                           path, i + 1);
    return dc_fail(err, DECREST_BAD_INPUT, "%s: no time column; set %s", path, DC_OPTION(rate_hz));
}
