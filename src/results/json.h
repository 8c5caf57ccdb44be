/* Building JSON values with Jansson, and converting them to text.
 *
 * NULL stands for an allocation failure, and propagates. A function that adds to *object or *array
 * takes ownership of the new value. If either is NULL or the addition fails, it releases both and
 * sets the container to NULL. So only the root needs a check, and no key is ever silently lost. */
#ifndef DC_RESULTS_JSON_H
#define DC_RESULTS_JSON_H

#include "base/pool.h"

#include <jansson.h>

/* A NULL `text` becomes null, and each byte that is not UTF-8 becomes \xNN. */
json_t *dc_json_from_string(const char *text);

/* NAN and infinities become null. An integral value is written without a decimal point. */
json_t *dc_json_from_number(double value);

json_t *dc_json_from_strings(decrest_strings strings);

/* An array of serialize(&items[i]). */
#define DC_JSON_MAP(items, count, serialize) dc_json_map(items, count, sizeof *(items), serialize)
json_t *dc_json_map(const void *items, size_t count, size_t item_size,
                    json_t *(*serialize)(const void *item));

void dc_json_append(json_t **array, json_t *value);
void dc_json_set(json_t **object, const char *key, json_t *value);
void dc_json_set_string(json_t **object, const char *key, const char *text);
void dc_json_set_number(json_t **object, const char *key, double value);
void dc_json_set_count(json_t **object, const char *key, uint64_t count);
void dc_json_set_bool(json_t **object, const char *key, bool value);

/* Sets object[map_key][key], and creates the nested object if it is missing. */
void dc_json_set_nested(json_t **object, const char *map_key, const char *key, json_t *value);

/* A number with its origin (measured, read from the NPU compiler's schedule, estimated or
 * simulated) and, optionally, its 95% confidence interval. */
typedef struct {
    const char *key;
    decrest_origin origin;
    double value;
    double error_factor; /* if above 0, the interval is [value / factor, value * factor] */
    bool has_margin;
    double margin; /* the interval is value +- margin */
} dc_metric;

/* Initializers of a dc_metric. `statistic` is a decrest_statistic. */
#define DC_METRIC(name, source, number)                                                            \
    {.key = (name), .origin = (source), .value = (double)(number)}
#define DC_MEASURED(name, number) DC_METRIC(name, DECREST_MEASURED, number)
#define DC_COMPILED(name, number) DC_METRIC(name, DECREST_COMPILED, number)
#define DC_ESTIMATED(name, number) DC_METRIC(name, DECREST_ESTIMATED, number)
#define DC_SIMULATED(name, number) DC_METRIC(name, DECREST_SIMULATED, number)
#define DC_METRIC_WITH_FACTOR(name, source, number, factor)                                        \
    {.key = (name), .origin = (source), .value = (number), .error_factor = (factor)}
#define DC_METRIC_WITH_MARGIN(name, source, statistic)                                             \
    {.key = (name),                                                                                \
     .origin = (source),                                                                           \
     .value = (statistic).value,                                                                   \
     .has_margin = true,                                                                           \
     .margin = (statistic).margin}

/* For each metric, sets object[key] and object.origin[key]. An error factor also sets
 * object.interval[key] to [low, high], and a margin sets object.ci95[key]. */
void dc_json_set_metrics(json_t **object, const dc_metric *metrics, size_t count);

/* Returns `value` as compact UTF-8 text, or NULL if `value` is NULL or memory runs out. */
const char *dc_json_format_compact(dc_pool *pool, const json_t *value);

/* Sets *text to `value` in the format of decrest/results.h, and releases `value`. */
decrest_status dc_json_export(json_t *value, char **text, decrest_error *err);

#endif
