#include "capture/device_column.h"

#include "base/options.h"

#include <math.h>

enum {
    MAX_DEVICES = 256,
    MAX_NUMBERED_DEVICES = 16, /* for numeric IDs, unless the header proves that they are IDs */
    MAX_LIST_BYTES = 600,      /* leaves space for the rest of a decrest_error */
};

static const char device_nouns[] = "device dev rail channel chan socket uuid serial";
/* Alone, these may also be the header of a measurement. */
static const char ambiguous_nouns[] = "gpu sensor board meter dut monitor";
static const char id_nouns[] = "id name index idx number no uuid serial";
static const char source_keywords[] = "cpu core package domain zone track counter metric source "
                                      "host hostname node port ch supply battery key field "
                                      "variable signal series topic address addr";
static const char state_keywords[] = "state status phase mode event layer op stage range";

/* How strongly a header suggests device IDs. */
typedef enum { HINT_STATE, HINT_NONE, HINT_WEAK, HINT_STRONG, HINT_DIALECT } header_hint;

typedef struct device {
    dc_str id;
    size_t row_count, run_count; /* a run is consecutive rows */
    size_t last_row_index;
    const struct device *successor; /* the device that followed its last run */
} device;

/* The rows of a sample, grouped by their cell in one column. */
typedef struct {
    uint32_t column;
    header_hint hint;
    bool has_text_ids, has_fractional_ids;
    device devices[MAX_DEVICES];
    size_t device_count; /* 0 if the cells cannot be IDs */
    size_t row_count, run_count;
    size_t cyclic_count; /* rows whose device followed the preceding one the last time, too */
    /* Rows whose time is before, or equal to, that of the preceding row of another device. */
    size_t rewind_count, collision_count;
    bool has_device_rewind, has_device_collision; /* the same within one device */
} grouping;

typedef struct {
    const dc_column_sample *sample;
    uint32_t time_column;     /* or DC_NONE */
    double *times;            /* per row; NAN in a row that is no sample, such as a summary */
    size_t *previous_indices; /* per row: the previous row of its device, or else itself */
    grouping groups, best_groups;
} device_finder;

static header_hint get_header_hint(const dc_column_sample *sample, const grouping *groups)
{
    dc_str name = sample->columns[groups->column].header.text;
    if (sample->dialect->device_columns && dc_name_is_one_of(name, sample->dialect->device_columns))
        return HINT_DIALECT;
    if (dc_name_contains_any(name, state_keywords))
        return HINT_STATE;
    if (groups->has_fractional_ids && !groups->has_text_ids)
        return HINT_NONE;
    bool is_device = dc_name_contains_any(name, device_nouns);
    bool may_be_device = is_device || dc_name_contains_any(name, ambiguous_nouns);
    bool is_id = dc_name_contains_any(name, id_nouns);
    if (dc_name_is_one_of(name, device_nouns) || dc_name_is_one_of(name, "device_id gpu_id") ||
        (may_be_device && is_id) ||
        (groups->has_text_ids && dc_name_is_one_of(name, ambiguous_nouns)))
        return HINT_STRONG;
    return may_be_device || is_id || dc_name_contains_any(name, source_keywords) ? HINT_WEAK
                                                                                 : HINT_NONE;
}

/* Returns the device with `id`, which it adds if necessary, or NULL if there are too many. */
static device *intern_device(grouping *groups, dc_str id)
{
    for (size_t i = 0; i < groups->device_count; i++)
        if (dc_str_equal(groups->devices[i].id, id))
            return &groups->devices[i];
    if (groups->device_count == MAX_DEVICES)
        return NULL;
    dc_cell_value value = dc_parse_cell(id, 0);
    groups->has_text_ids |= value.kind == DC_CELL_TEXT;
    groups->has_fractional_ids |= value.number != truncl(value.number);
    groups->devices[groups->device_count] = (device){.id = id};
    return &groups->devices[groups->device_count++];
}

/* Adds a row of `current`. `previous` is the device of the row before it, or NULL. */
static void add_row(device_finder *finder, size_t row_index, device *previous, device *current)
{
    grouping *groups = &finder->groups;
    double time = finder->times[row_index];
    if (current->row_count) {
        finder->previous_indices[row_index] = current->last_row_index;
        groups->has_device_rewind |= time < finder->times[current->last_row_index];
        groups->has_device_collision |= time == finder->times[current->last_row_index];
    }
    if (previous && previous != current) {
        groups->rewind_count += time < finder->times[previous->last_row_index];
        groups->collision_count += time == finder->times[previous->last_row_index];
        groups->cyclic_count += previous->successor == current;
        previous->successor = current;
    }
    groups->row_count++;
    groups->run_count += current != previous;
    current->row_count++;
    current->run_count += current != previous;
    current->last_row_index = row_index;
}

static bool can_have_ids(const device_finder *finder, uint32_t column)
{
    const dc_column_profile *profile = &finder->sample->columns[column];
    bool is_measurement = profile->quantity && profile->first_value.kind != DC_CELL_TEXT &&
                          !profile->first_value.unit.quantity; /* "5V" may name a rail */
    if (is_measurement && (profile->header.unit.quantity || finder->groups.hint < HINT_WEAK))
        return false;
    uint32_t min_column_count = finder->time_column == DC_NONE ? 2 : 3;
    return !profile->is_selected && profile->first_value.kind != DC_CELL_DATE &&
           column != finder->time_column && finder->sample->column_count >= min_column_count;
}

/* Sets finder->groups and ->previous_indices. */
static void group_rows(device_finder *finder, uint32_t column)
{
    const dc_column_sample *sample = finder->sample;
    grouping *groups = &finder->groups;
    *groups = (grouping){.column = column};
    groups->hint = get_header_hint(sample, groups);
    if (!can_have_ids(finder, column))
        return;
    device *previous = NULL;
    for (size_t i = 0; i < sample->row_count; i++) {
        dc_str id = dc_column_sample_get_cell(sample, i, column);
        finder->previous_indices[i] = i;
        if (!id.size || isnan(finder->times[i]))
            continue;
        device *current = intern_device(groups, id);
        if (!current) {
            groups->device_count = 0;
            return;
        }
        add_row(finder, i, previous, current);
        previous = current;
    }
    groups->hint = get_header_hint(sample, groups);
}

/* Whether a measurement changes much less between the rows of one device, according to
 * finder->previous_indices, than between adjacent rows. */
static bool is_smoother_within_devices(const device_finder *finder, uint32_t id_column)
{
    const dc_column_sample *sample = finder->sample;
    for (uint32_t column = 0; column < sample->column_count; column++) {
        const dc_column_profile *profile = &sample->columns[column];
        if (column == id_column || profile->is_unrelated || profile->quantity == DC_SECONDS ||
            (id_column == DC_NONE && !profile->quantity))
            continue;
        long double adjacent_sum = 0, device_sum = 0;
        for (size_t i = 1; i < sample->row_count; i++) {
            size_t previous_index = finder->previous_indices[i];
            long double value = dc_column_sample_parse_number(sample, i, column);
            long double adjacent_step =
                value - dc_column_sample_parse_number(sample, i - 1, column);
            long double device_step =
                value - dc_column_sample_parse_number(sample, previous_index, column);
            if (previous_index < i && !isnan(adjacent_step + device_step)) {
                adjacent_sum += fabsl(adjacent_step);
                device_sum += fabsl(device_step);
            }
        }
        if (2 * device_sum < adjacent_sum)
            return true;
    }
    return false;
}

/* Whether a device recurs in single rows between those of others, as a slower one does. */
static bool has_isolated_rows(const grouping *groups)
{
    for (size_t i = 0; i < groups->device_count; i++) {
        const device *candidate = &groups->devices[i];
        if (candidate->run_count >= 3 && 5 * candidate->run_count >= 4 * candidate->row_count)
            return true;
    }
    return false;
}

/* Distinguishes device IDs from a label or an integer measurement. The weaker the header's hint,
 * the more evidence must come from the rows. */
static bool has_several_devices(const device_finder *finder)
{
    const grouping *groups = &finder->groups;
    size_t device_count = groups->device_count, row_count = groups->row_count;
    if (device_count < 2 || groups->hint == HINT_DIALECT)
        return device_count >= 2;
    if (2 * device_count > row_count || 2 * row_count < finder->sample->row_count)
        return false;
    if (groups->hint == HINT_STRONG)
        return true;
    if (groups->has_device_rewind || (!groups->has_text_ids && device_count > MAX_NUMBERED_DEVICES))
        return false;
    bool is_cyclic = 10 * groups->cyclic_count >= 9 * (row_count - device_count - 1);
    bool is_concatenated = groups->run_count == device_count;
    bool is_plausible = groups->has_text_ids || groups->hint == HINT_WEAK;
    if (groups->rewind_count)
        return is_plausible || is_cyclic || is_concatenated;
    if (groups->hint == HINT_STATE)
        return false;
    bool is_simultaneous =
        20 * groups->collision_count >= row_count && !groups->has_device_collision;
    if (is_cyclic || is_simultaneous)
        return is_plausible || is_smoother_within_devices(finder, groups->column);
    if (groups->hint == HINT_WEAK && (groups->has_text_ids || device_count <= 4))
        return has_isolated_rows(groups);
    return groups->has_text_ids && 2 * groups->run_count >= row_count &&
           is_smoother_within_devices(finder, groups->column);
}

/* Returns the number of devices if each time has the same number of rows, whose values depend on
 * their position. Otherwise returns 1. */
static size_t count_anonymous_devices(device_finder *finder)
{
    /* More rows per time are likely to be a periodic load under a coarse clock. */
    enum { MAX_ANONYMOUS_DEVICES = 4, MIN_TIMESTAMPS = 8 };
    size_t row_count = finder->sample->row_count, device_count = 1, regular_count = 0;
    const double *times = finder->times;
    while (device_count < row_count && times[device_count] == times[0])
        device_count++;
    if (device_count == 1 || device_count > MAX_ANONYMOUS_DEVICES ||
        row_count < MIN_TIMESTAMPS * device_count)
        return 1;
    for (size_t i = 1; i < row_count; i++) {
        finder->previous_indices[i] = i < device_count ? i : i - device_count;
        regular_count += (times[i] != times[i - 1]) == (i % device_count == 0);
    }
    bool is_regular = 20 * (regular_count + 1) >= 19 * row_count;
    return is_regular && is_smoother_within_devices(finder, DC_NONE) ? device_count : 1;
}

static uint32_t find_first_time_column(const dc_column_sample *sample)
{
    for (uint32_t i = 0; i < sample->column_count; i++)
        if (dc_column_sample_is_candidate(sample, i) && sample->columns[i].quantity == DC_SECONDS)
            return i;
    return sample->reader->options->time_unit ? 0 : DC_NONE;
}

/* Returns NULL if memory runs out. */
static device_finder *create_finder(const dc_column_sample *sample)
{
    dc_pool *pool = sample->reader->scratch_pool;
    device_finder *finder = DC_NEW(pool, device_finder, 1);
    double *times = DC_NEW(pool, double, sample->row_count);
    size_t *previous_indices = DC_NEW(pool, size_t, sample->row_count);
    if (!finder || !times || !previous_indices)
        return NULL;
    uint32_t time_column = find_first_time_column(sample);
    *finder = (device_finder){.sample = sample,
                              .time_column = time_column,
                              .times = times,
                              .previous_indices = previous_indices};
    for (size_t i = 0; i < sample->row_count; i++)
        times[i] = (double)(time_column == DC_NONE
                                ? i
                                : dc_column_sample_parse_number(sample, i, time_column) -
                                      sample->columns[time_column].first_value.number);
    if (time_column != DC_NONE) {
        dc_wall_clock clock = dc_column_sample_make_wall_clock(sample, time_column);
        dc_wall_clock_unwrap(&clock, times, sample->row_count);
    }
    return finder;
}

/* Returns the device whose ID is `id`, preferably in the same letter case, or NULL. */
static const device *find_device(const grouping *groups, const char *id)
{
    const device *match = NULL;
    for (size_t i = 0; i < groups->device_count; i++)
        if (dc_str_equal_cstr(groups->devices[i].id, id) ||
            (!match && dc_str_equal_ignore_case(groups->devices[i].id, id)))
            match = &groups->devices[i];
    return match;
}

/* Whether the column has one value, which may be the ID of a device. */
static bool has_constant_id(const grouping *groups)
{
    return groups->device_count == 1 &&
           (groups->hint >= HINT_WEAK || (groups->hint == HINT_NONE && groups->has_text_ids));
}

/* Returns the grouping by the most probable ID column, or one without devices. The column must have
 * `requested_id`, or several devices if that is NULL. */
static const grouping *find_best_grouping(device_finder *finder, const char *requested_id)
{
    const grouping *groups = &finder->groups;
    unsigned best_score = 0;
    finder->best_groups.device_count = 0;
    for (uint32_t i = 0; i < finder->sample->column_count; i++) {
        group_rows(finder, i);
        bool has_several = has_several_devices(finder), is_valid = has_several;
        if (requested_id)
            is_valid = find_device(groups, requested_id) &&
                       (has_several || groups->hint >= HINT_STRONG || has_constant_id(groups));
        unsigned score = 1 + groups->hint + (HINT_DIALECT + 1) * has_several;
        if (is_valid && score > best_score) {
            best_score = score;
            finder->best_groups = *groups;
        }
    }
    return &finder->best_groups;
}

/* Fails with `cause`, and lists each ID in `groups` after `option_prefix`. */
static decrest_status fail_device_selection(const dc_column_sample *sample, const char *cause,
                                            dc_str option_prefix, const grouping *groups,
                                            decrest_error *err)
{
    const dc_capture_reader *reader = sample->reader;
    const char *list = "";
    size_t count = 0;
    for (; count < groups->device_count && strlen(list) < MAX_LIST_BYTES; count++) {
        dc_str id = groups->devices[count].id;
        const char *separator = count == 0 ? "" : count + 1 < groups->device_count ? ", " : " or ";
        const char *quote =
            dc_str_contains(id, " ") || dc_str_contains(option_prefix, " ") ? "\"" : "";
        DC_CHECK_ALLOC(list = dc_format(reader->scratch_pool, "%s%s%s%.*s@%.*s%s", list, separator,
                                        quote, DC_CELL_ARG(option_prefix), DC_CELL_ARG(id), quote));
    }
    if (count < groups->device_count)
        DC_CHECK_ALLOC(list = dc_format(reader->scratch_pool, "%s or one of %zu more", list,
                                        groups->device_count - count));
    return dc_fail(
        err, DECREST_BAD_INPUT, "%s: %s; to select one by column %u, \"%.*s\", set %s to %s",
        reader->path, cause, groups->column + 1,
        DC_CELL_ARG(sample->columns[groups->column].header.text), DC_OPTION(column), list);
}

decrest_status dc_find_device(const dc_column_sample *sample, const char *requested_id,
                              uint32_t *column, dc_str *device_id, decrest_error *err)
{
    device_finder *finder;
    DC_CHECK_ALLOC(finder = create_finder(sample));
    const grouping *groups = find_best_grouping(finder, requested_id);
    const device *match = find_device(groups, requested_id);
    *column = match ? groups->column : DC_NONE;
    *device_id = match ? match->id : (dc_str){0};
    return DECREST_OK;
}

decrest_status dc_fail_unknown_device(const dc_column_sample *sample, dc_str requested_id,
                                      decrest_error *err)
{
    const dc_capture_reader *reader = sample->reader;
    device_finder *finder;
    const char *cause;
    DC_CHECK_ALLOC(finder = create_finder(sample));
    DC_CHECK_ALLOC(cause = dc_format(reader->scratch_pool, "no device or rail has the ID \"%.*s\"",
                                     DC_CELL_ARG(requested_id)));
    const grouping *groups = find_best_grouping(finder, NULL);
    if (!groups->device_count)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: %s; check the text after @ in %s", reader->path,
                       cause, DC_OPTION(column));
    dc_str option_prefix = dc_str_from_range(reader->options->column, requested_id.data - 1);
    return fail_device_selection(sample, cause, option_prefix, groups, err);
}

decrest_status dc_find_id_columns(const dc_column_sample *sample, dc_id_columns *id_columns,
                                  decrest_error *err)
{
    device_finder *finder;
    DC_CHECK_ALLOC(finder = create_finder(sample));
    const grouping *groups = &finder->groups;
    for (uint32_t i = 0; i < sample->column_count; i++) {
        group_rows(finder, i);
        bool is_constant = has_constant_id(groups) && 2 * groups->row_count > sample->row_count;
        bool is_certain = groups->hint >= HINT_STRONG && groups->row_count == sample->row_count;
        id_columns->kinds[i] = is_constant && is_certain                    ? DC_CERTAIN_IDS
                               : is_constant || has_several_devices(finder) ? DC_POSSIBLE_IDS
                                                                            : DC_NO_IDS;
    }
    return DECREST_OK;
}

static decrest_status fail_several_devices(const dc_column_sample *sample, const grouping *groups,
                                           decrest_error *err)
{
    const char *option_value = sample->reader->options->column;
    return fail_device_selection(sample, "the rows are from several devices or rails",
                                 dc_str_from_cstr(option_value ? option_value : ""), groups, err);
}

decrest_status dc_fail_second_device(const dc_column_sample *sample, uint32_t column,
                                     dc_str first_id, dc_str second_id, decrest_error *err)
{
    grouping groups = {
        .column = column, .devices = {{.id = first_id}, {.id = second_id}}, .device_count = 2};
    return fail_several_devices(sample, &groups, err);
}

decrest_status dc_check_single_device(const dc_column_sample *sample, decrest_error *err)
{
    device_finder *finder;
    DC_CHECK_ALLOC(finder = create_finder(sample));
    const grouping *groups = find_best_grouping(finder, NULL);
    if (groups->device_count)
        return fail_several_devices(sample, groups, err);
    /* The text reader has a specific remedy for a dialect with devices. */
    size_t device_count = sample->dialect->device_columns || sample->reader->options->rate_hz > 0
                              ? 1
                              : count_anonymous_devices(finder);
    if (device_count > 1)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: each timestamp has %zu rows, which appear to be from different devices "
                       "or rails; add a column that identifies them, or record only one",
                       sample->reader->path, device_count);
    return DECREST_OK;
}
