#include "capture/column_selection.h"

#include "base/number.h"
#include "base/options.h"

enum { MAX_LIST_BYTES = 600 }; /* leaves space for the rest of a decrest_error */

typedef struct {
    uint32_t items[DC_MAX_COLUMNS];
    size_t count;
} column_list;

/* In the order of precedence. */
typedef enum {
    MATCH_FULL_HEADER,
    MATCH_NAME,
    MATCH_POSITION,
    MATCH_KEYWORD,
    MATCH_MODE_COUNT
} match_mode;

static const dc_quantity signal_quantities[] = {DC_AMPERES, DC_WATTS, DC_COULOMBS,
                                                DC_JOULES,  DC_VOLTS, DC_NO_UNIT};

static const char *get_option_name(dc_column_option option)
{
    return option == DC_SELECT_SIGNAL    ? DC_OPTION(column)
           : option == DC_SELECT_VOLTAGE ? DC_OPTION(voltage_column)
                                         : DC_OPTION(marker);
}

/* Returns the 1-based position that `query` spells, or 0. */
static uint64_t parse_position(dc_str query)
{
    uint64_t position;
    return dc_consume_uint(&query, &position) && query.size == 0 ? position : 0;
}

static bool is_match(const dc_column_sample *sample, uint32_t column, const char *query,
                     match_mode mode)
{
    const dc_column_header *header = &sample->columns[column].header;
    dc_str query_text = dc_str_from_cstr(query);
    uint64_t position = parse_position(query_text);
    if (mode == MATCH_POSITION)
        return position == column + 1;
    if (mode == MATCH_KEYWORD)
        return !position && !strchr(query, ' ') && dc_name_contains_any(header->text, query);
    dc_str name = mode == MATCH_NAME ? header->name : header->text;
    /* dc_name_equal ignores punctuation, which distinguishes "1.2" from "12". */
    return position ? dc_str_equal(name, query_text) : dc_name_equal(name, query_text);
}

/* Returns the columns that match `query` in the first mode with a match. */
static column_list match_columns(const dc_column_sample *sample, const char *query)
{
    column_list matches = {0};
    for (match_mode mode = 0; mode < MATCH_MODE_COUNT && !matches.count && *query; mode++)
        for (uint32_t i = 0; i < sample->column_count; i++)
            if (is_match(sample, i, query, mode))
                matches.items[matches.count++] = i;
    return matches;
}

/* Returns the value by which an option selects `column`, or NULL if memory runs out. */
static const char *describe_column(const dc_column_sample *sample, uint32_t column)
{
    dc_pool *pool = sample->reader->scratch_pool;
    const char *header = dc_format(pool, "%.*s", DC_CELL_ARG(sample->columns[column].header.text));
    if (!header)
        return NULL;
    column_list matches = match_columns(sample, header);
    if (matches.count == 1 && matches.items[0] == column)
        return dc_format(pool, "\"%s\"", header);
    return *header ? dc_format(pool, "%u (\"%s\")", column + 1, header)
                   : dc_format(pool, "%u", column + 1);
}

/* Fails with `cause`, and lists `candidates` as the values of `option`. `cause` is NULL if its
 * allocation failed. */
static decrest_status fail_selection(const dc_column_sample *sample, const char *cause,
                                     dc_column_option option, const column_list *candidates,
                                     decrest_error *err)
{
    static const char *const expectations[] = {
        [DC_SELECT_SIGNAL] = "a current, power, charge, energy or voltage",
        [DC_SELECT_VOLTAGE] = "a voltage",
        [DC_SELECT_MARKER] = "a digital input",
    };
    const dc_capture_reader *reader = sample->reader;
    const char *list = "";
    DC_CHECK_ALLOC(cause);
    if (!candidates->count) {
        DC_CHECK_ALLOC(list = dc_csv_list_headers(reader->scratch_pool, sample->format));
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: %s; expected a column with %s (the headers are: %s)", reader->path,
                       cause, expectations[option], list);
    }
    size_t count = 0;
    for (; count < candidates->count && strlen(list) < MAX_LIST_BYTES; count++) {
        const char *separator = count == 0 ? "" : count + 1 < candidates->count ? ", " : " or ";
        const char *description;
        DC_CHECK_ALLOC(description = describe_column(sample, candidates->items[count]));
        DC_CHECK_ALLOC(list =
                           dc_format(reader->scratch_pool, "%s%s%s", list, separator, description));
    }
    if (count < candidates->count)
        DC_CHECK_ALLOC(list = dc_format(reader->scratch_pool, "%s or one of %zu more", list,
                                        candidates->count - count));
    return dc_fail(err, DECREST_BAD_INPUT, "%s: %s; set %s to %s", reader->path, cause,
                   get_option_name(option), list);
}

/* Appends the candidates of `quantity`. For DC_NO_UNIT, those could have any quantity. */
static void append_candidates(const dc_column_sample *sample, dc_quantity quantity,
                              column_list *candidates)
{
    for (uint32_t i = 0; i < sample->column_count; i++) {
        const dc_column_profile *profile = &sample->columns[i];
        if (dc_column_sample_is_candidate(sample, i) && profile->quantity == quantity &&
            !profile->is_unrelated && (quantity || !dc_is_sample_index_name(profile->header.name)))
            candidates->items[candidates->count++] = i;
    }
}

/* Returns the columns that suit `option`. One of unknown quantity does only if no other does. */
static column_list find_candidates(const dc_column_sample *sample, dc_column_option option)
{
    column_list candidates = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(signal_quantities); i++) {
        dc_quantity quantity = signal_quantities[i];
        bool is_suitable = option == DC_SELECT_MARKER
                               ? quantity == DC_NO_UNIT || quantity == DC_VOLTS
                               : (option == DC_SELECT_SIGNAL && quantity) || quantity == DC_VOLTS ||
                                     !(quantity || candidates.count);
        if (is_suitable)
            append_candidates(sample, quantity, &candidates);
    }
    return candidates;
}

decrest_status dc_find_requested_column(const dc_column_sample *sample, dc_column_option option,
                                        dc_str query, uint32_t *column, decrest_error *err)
{
    dc_capture_reader *reader = sample->reader;
    const char *name;
    DC_CHECK_ALLOC(name = dc_str_copy(reader->scratch_pool, query));
    column_list matches = match_columns(sample, name);
    *column = matches.items[0];
    if (matches.count == 1 && !sample->columns[*column].is_selected) {
        uint64_t position = parse_position(query);
        if (position && position <= sample->column_count && position != *column + 1)
            DC_WARN(&reader->warnings, "%s selects the header \"%s\", which is at position %u.",
                    get_option_name(option), name, *column + 1);
        return DECREST_OK;
    }
    const char *cause = matches.count == 0  ? "no column matches"
                        : matches.count > 1 ? "several columns match"
                                            : "another option already selects";
    column_list candidates = find_candidates(sample, option);
    return fail_selection(sample, dc_format(reader->scratch_pool, "%s \"%.60s\"", cause, name),
                          option, &candidates, err);
}

/* Returns the candidates of `quantity` with the best score, which prefers the instantaneous value
 * of a main channel. */
static column_list find_best_candidates(const dc_column_sample *sample, dc_quantity quantity)
{
    column_list candidates = {0}, best = {0};
    int best_score = -1;
    append_candidates(sample, quantity, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        dc_str name = sample->columns[candidates.items[i]].header.name;
        int score = 2 * dc_name_contains_any(name, "main") + dc_name_contains_any(name, "instant") +
                    !dc_name_contains_any(name, "min max std limit peak full design");
        if (score > best_score) {
            best_score = score;
            best.count = 0;
        }
        if (score == best_score)
            best.items[best.count++] = candidates.items[i];
    }
    return best;
}

static column_list find_best_signals(const dc_column_sample *sample)
{
    const decrest_capture_options *options = sample->reader->options;
    dc_quantity requested_quantity = DC_NO_UNIT;
    if (options->shunt_ohm > 0)
        requested_quantity = DC_VOLTS;
    else if (options->unit)
        requested_quantity = dc_parse_unit(dc_str_from_cstr(options->unit)).quantity;
    column_list best = {0};
    if (requested_quantity)
        best = find_best_candidates(sample, requested_quantity);
    /* If there is a column of unknown quantity, a voltage is more likely to be the supply. */
    bool is_voltage_supply =
        !sample->dialect->has_equivalent_channels && find_best_candidates(sample, DC_NO_UNIT).count;
    for (size_t i = 0; i < DC_ARRAY_SIZE(signal_quantities) && !best.count; i++)
        if (signal_quantities[i] != DC_VOLTS || !is_voltage_supply)
            best = find_best_candidates(sample, signal_quantities[i]);
    return best;
}

decrest_status dc_find_default_signal(const dc_column_sample *sample, uint32_t *column,
                                      decrest_error *err)
{
    column_list best = find_best_signals(sample);
    *column = best.items[0];
    if (best.count > 1 && sample->dialect->has_equivalent_channels)
        DC_WARN(&sample->reader->warnings,
                "The first of %zu channels is read; select another with %s.", best.count,
                DC_OPTION(column));
    else if (best.count != 1)
        return fail_selection(
            sample, best.count ? "several columns could be the signal" : "no column is a signal",
            DC_SELECT_SIGNAL, &best, err);
    return DECREST_OK;
}

uint32_t dc_find_default_voltage(const dc_column_sample *sample)
{
    column_list best = find_best_candidates(sample, DC_VOLTS);
    return best.count == 1 ? best.items[0] : DC_NONE;
}
