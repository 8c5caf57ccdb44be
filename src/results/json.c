#include "results/json.h"

#include "base/options.h"
#include "results/text.h"

#include <decrest/results.h>

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIGNIFICANT_DIGITS = 10 };

/* Numbers are rounded when they are stored, and Jansson writes them so that they round-trip. */
static json_t *serialize_rounded(double value, int digit_count)
{
    if (!isfinite(value))
        return json_null();
    if (value == trunc(value) && fabs(value) < 0x1p53)
        return json_integer((json_int_t)value);
    char text[32];
    snprintf(text, sizeof text, "%.*g", digit_count, value);
    double rounded_value = strtod(text, NULL);
    return json_real(isfinite(rounded_value) ? rounded_value : value);
}

/* A time, whose key ends in "_s", has at least nanosecond resolution, so that a Unix time is exact.
 */
static int count_significant_digits(const char *key, double value)
{
    const char *unit = strrchr(key, '_');
    if (!unit || strcmp(unit, "_s") != 0 || !(fabs(value) >= 1))
        return SIGNIFICANT_DIGITS;
    return (int)fmin((double)SIGNIFICANT_DIGITS + floor(log10(fabs(value))), DBL_DECIMAL_DIG);
}

json_t *dc_json_from_string(const char *text)
{
    if (!text)
        return json_null();
    size_t capacity = DC_ESCAPED_CAPACITY(strlen(text));
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    json_t *value = json_string(dc_escape_text(text, DC_ESCAPE_INVALID_UTF8, buffer, capacity));
    free(buffer);
    return value;
}

json_t *dc_json_from_number(double value)
{
    return serialize_rounded(value, SIGNIFICANT_DIGITS);
}

json_t *dc_json_from_strings(decrest_strings strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings.count; i++)
        dc_json_append(&array, dc_json_from_string(strings.items[i]));
    return array;
}

json_t *dc_json_map(const void *items, size_t count, size_t item_size,
                    json_t *(*serialize)(const void *item))
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        dc_json_append(&array, serialize((const char *)items + i * item_size));
    return array;
}

static void discard_container(json_t **container)
{
    json_decref(*container);
    *container = NULL;
}

void dc_json_append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) != 0)
        discard_container(array);
}

void dc_json_set(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0)
        discard_container(object);
}

void dc_json_set_string(json_t **object, const char *key, const char *text)
{
    dc_json_set(object, key, dc_json_from_string(text));
}

void dc_json_set_number(json_t **object, const char *key, double value)
{
    dc_json_set(object, key, serialize_rounded(value, count_significant_digits(key, value)));
}

void dc_json_set_count(json_t **object, const char *key, uint64_t count)
{
    dc_json_set(object, key, json_integer((json_int_t)count));
}

void dc_json_set_bool(json_t **object, const char *key, bool value)
{
    dc_json_set(object, key, json_boolean(value));
}

void dc_json_set_nested(json_t **object, const char *map_key, const char *key, json_t *value)
{
    if (!json_object_get(*object, map_key))
        dc_json_set(object, map_key, json_object());
    if (json_object_set_new(json_object_get(*object, map_key), key, value) != 0)
        discard_container(object);
}

static json_t *serialize_interval(const dc_metric *metric)
{
    json_t *interval = json_array();
    dc_json_append(&interval, dc_json_from_number(metric->value / metric->error_factor));
    dc_json_append(&interval, dc_json_from_number(metric->value * metric->error_factor));
    return interval;
}

/* Keys are written in order of insertion, so separate passes put "origin" and "ci95" last. */
void dc_json_set_metrics(json_t **object, const dc_metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        dc_json_set_number(object, metrics[i].key, metrics[i].value);
        if (metrics[i].error_factor > 0)
            dc_json_set_nested(object, "interval", metrics[i].key, serialize_interval(&metrics[i]));
    }
    for (size_t i = 0; i < count; i++)
        dc_json_set_nested(object, "origin", metrics[i].key,
                           json_string(decrest_origin_name(metrics[i].origin)));
    for (size_t i = 0; i < count; i++)
        if (metrics[i].has_margin)
            dc_json_set_nested(object, "ci95", metrics[i].key,
                               dc_json_from_number(metrics[i].margin));
}

/* A json_dump_callback_t. Jansson ignores an error within a key, so callers check has_failed. */
static int append_chunk(const char *bytes, size_t size, void *buffer)
{
    dc_buffer_append(buffer, (dc_str){bytes, size});
    return 0;
}

/* Like append_chunk, but escapes DEL, the only control character that Jansson leaves as it is. */
static int append_printable_chunk(const char *bytes, size_t size, void *buffer)
{
    for (dc_str remaining = {bytes, size}; remaining.size;) {
        size_t size_before = remaining.size;
        dc_str token = dc_str_consume_token(&remaining, '\x7f');
        dc_buffer_append(buffer, token);
        if (token.size < size_before)
            dc_buffer_append(buffer, dc_str_from_cstr("\\u007f"));
    }
    return 0;
}

const char *dc_json_format_compact(dc_pool *pool, const json_t *value)
{
    dc_buffer buffer = {.pool = pool};
    if (!value || json_dump_callback(value, append_chunk, &buffer, JSON_COMPACT) != 0)
        return NULL;
    dc_buffer_append(&buffer, (dc_str){"", 1});
    return buffer.has_failed ? NULL : buffer.bytes.items;
}

/* Returns `prefix` followed by `suffix` in memory for decrest_free, or NULL if out of memory. */
static char *concatenate_result(dc_str prefix, const char *suffix)
{
    dc_pool *result_pool;
    size_t suffix_size = strlen(suffix) + 1;
    char *text = dc_result_new(prefix.size + suffix_size, &result_pool);
    if (text) {
        memcpy(text, prefix.data, prefix.size);
        memcpy(text + prefix.size, suffix, suffix_size);
    }
    return text;
}

decrest_status dc_json_export(json_t *value, char **text, decrest_error *err)
{
    dc_buffer buffer = {.pool = dc_pool_new(NULL)};
    size_t flags = JSON_INDENT(2) | JSON_ENSURE_ASCII;
    bool is_complete = value && buffer.pool &&
                       json_dump_callback(value, append_printable_chunk, &buffer, flags) == 0 &&
                       !buffer.has_failed;
    *text = is_complete ? concatenate_result(dc_buffer_get_str(&buffer), "\n") : NULL;
    dc_pool_free(buffer.pool);
    json_decref(value);
    DC_CHECK_ALLOC(*text);
    return DECREST_OK;
}

decrest_status decrest_error_to_json(const decrest_error *failure, const char *result_json,
                                     char **json, decrest_error *err)
{
    static const char object_end[] = "\n}\n";
    const char *result_end = result_json ? strstr(result_json, object_end) : NULL;
    *json = NULL;
    DC_REQUIRE(!result_json || (result_end && strcmp(result_end, object_end) == 0),
               "result_json is \"%.40s\"; expected NULL or the text from a _to_json function",
               result_json);

    json_t *root = json_object();
    dc_json_set_nested(&root, "error", "status", json_string(decrest_status_name(failure->status)));
    dc_json_set_nested(&root, "error", "message", dc_json_from_string(failure->message));
    if (!result_json)
        return dc_json_export(root, json, err);

    /* Join the two objects: a comma replaces the result's closing and the error's opening brace. */
    char *error_json;
    DC_TRY(dc_json_export(root, &error_json, err));
    error_json[0] = ',';
    *json = concatenate_result(dc_str_from_range(result_json, result_end), error_json);
    decrest_free(error_json);
    DC_CHECK_ALLOC(*json);
    return DECREST_OK;
}
