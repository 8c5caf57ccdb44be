#include "device/device.h"

#include "base/number.h"
#include "base/text.h"
#include "device/built_in.h"

#include <math.h>

enum { MAX_FILE_BYTES = 1 << 20, MAX_QUOTED_BYTES = 60 };

typedef enum {
    KEY_FORMAT,
    KEY_NAME,
    KEY_SOC,
    /* The fields of the remaining kinds are doubles. */
    KEY_INTEGER,
    KEY_REAL,
    /* Terms of the latency model that file format 2 added: per graph, and for each NPU unit. */
    KEY_GRAPH_TERM,
    KEY_MATRIX_TERM,
    KEY_VECTOR_TERM,
    KEY_SUPPLY, /* a power supply parameter: NAN if omitted, never inherited */
} device_key_kind;

typedef struct {
    const char *name;
    size_t offset;
    device_key_kind kind;
    double min, max;
    double neutral_value; /* the value that disables a format 2 term, as in format 1 */
} device_key;

#define KEY(field, field_kind, ...)                                                                \
    {.name = #field, .offset = offsetof(dc_device, field), .kind = field_kind, __VA_ARGS__}

/* Each key names a field of dc_device, which gives its meaning. The ranges are wide: they detect a
 * wrong unit or a thousands separator. The first three keys are indexed by their kind. */
static const device_key keys[] = {
    {.name = "format", .kind = KEY_FORMAT, .min = 1, .max = 1e9},
    {.name = "name", .kind = KEY_NAME},
    {.name = "soc", .kind = KEY_SOC, .min = 1, .max = 65535},
    KEY(matrix_macs_per_s, KEY_REAL, .min = 1e9, .max = 1e16),
    KEY(vector_bytes_per_s, KEY_REAL, .min = 1e7, .max = 1e14),
    KEY(dram_bytes_per_s, KEY_REAL, .min = 1e7, .max = 1e14),
    KEY(vector_threads, KEY_INTEGER, .min = 1, .max = DC_MAX_VECTOR_THREADS),
    KEY(graph_overhead_s, KEY_GRAPH_TERM, .min = 0, .max = 0.1, .neutral_value = 0),
    KEY(block_weight, KEY_MATRIX_TERM, .min = 0, .max = 1, .neutral_value = 0),
    KEY(matrix_overhead_macs, KEY_MATRIX_TERM, .min = 0, .max = 1e9, .neutral_value = 0),
    KEY(activation_term_macs, KEY_MATRIX_TERM, .min = 0, .max = 1e5, .neutral_value = 0),
    KEY(int8_factor, KEY_MATRIX_TERM, .min = 0.01, .max = 100, .neutral_value = 0.5),
    KEY(int16_factor, KEY_MATRIX_TERM, .min = 0.01, .max = 100, .neutral_value = 1),
    KEY(vector_overhead_bytes, KEY_VECTOR_TERM, .min = 0, .max = 1e8, .neutral_value = 0),
    KEY(layout_factor, KEY_VECTOR_TERM, .min = 0.01, .max = 1000, .neutral_value = 1),
    KEY(softmax_factor, KEY_VECTOR_TERM, .min = 0.01, .max = 1000, .neutral_value = 1),
    KEY(base_a, KEY_REAL, .min = 1e-6, .max = 50),
    KEY(matrix_a, KEY_REAL, .min = 0, .max = 50),
    KEY(vector_a, KEY_REAL, .min = 0, .max = 50),
    KEY(dram_a, KEY_REAL, .min = 0, .max = 50),
    KEY(smoothing_s, KEY_REAL, .min = 1e-6, .max = 0.02), /* the supply's time constant */
    KEY(on_chip_bytes, KEY_INTEGER, .min = 65536, .max = 999999999),
    KEY(pause_s, KEY_REAL, .min = 0, .max = 0.02),
    KEY(pause_factor, KEY_REAL, .min = 0.001, .max = 1000),
    KEY(latency_error_factor, KEY_REAL, .min = 1, .max = DC_MAX_ERROR_FACTOR),
    KEY(quantized_latency_error_factor, KEY_REAL, .min = 1, .max = DC_MAX_ERROR_FACTOR),
    KEY(peak_error_factor, KEY_REAL, .min = 1, .max = DC_MAX_ERROR_FACTOR),
    KEY(onset_v, KEY_SUPPLY, .min = 0, .max = 60),
    KEY(onset_v_per_a, KEY_SUPPLY, .min = 0, .max = 10),
    KEY(onset_v_per_a_ci95, KEY_SUPPLY, .min = 0, .max = 10),
    KEY(shutdown_v, KEY_SUPPLY, .min = 0, .max = 60),
    KEY(resistance_ohm, KEY_SUPPLY, .min = 0, .max = 10),
    KEY(inductance_h, KEY_SUPPLY, .min = 0, .max = 0.01),
    KEY(battery_ohm, KEY_SUPPLY, .min = 0, .max = 10),
    KEY(cpu_peak_a, KEY_SUPPLY, .min = 0.01, .max = 500),
    KEY(gpu_peak_a, KEY_SUPPLY, .min = 0.01, .max = 500),
    KEY(npu_peak_a, KEY_SUPPLY, .min = 0.01, .max = 500),
};

typedef struct {
    const char *path;
    dc_str remaining;
    size_t line_number;
    dc_str key, value; /* for a line without "=", `value` is empty */
} setting_reader;

/* The settings of one file, by key index. */
typedef struct {
    size_t line_numbers[DC_ARRAY_SIZE(keys)]; /* 0 if the key is absent */
    double numbers[DC_ARRAY_SIZE(keys)];
    dc_str name;
} device_settings;

static double *get_field(const dc_device *device, const device_key *key)
{
    return (double *)((char *)device + key->offset);
}

static dc_str truncate_for_message(dc_str text)
{
    return (dc_str){.data = text.data,
                    .size = text.size < MAX_QUOTED_BYTES ? text.size : MAX_QUOTED_BYTES};
}

/* Advances to the next line that is not blank or a comment. Returns false if there is none. */
static bool read_setting(setting_reader *reader)
{
    while (reader->remaining.size) {
        dc_str line = dc_consume_line(&reader->remaining);
        dc_str setting = dc_str_trim(dc_str_consume_token(&line, '#'));
        reader->line_number++;
        if (setting.size) {
            reader->key = dc_str_trim(dc_str_consume_token(&setting, '='));
            reader->value = dc_str_trim(setting);
            return true;
        }
    }
    return false;
}

static decrest_status parse_number(const setting_reader *reader, const device_key *key,
                                   double *number, decrest_error *err)
{
    bool is_integer = key->kind <= KEY_INTEGER;
    if (dc_parse_double(reader->value, number) && *number >= key->min && *number <= key->max &&
        (!is_integer || *number == floor(*number)))
        return DECREST_OK;
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s:%zu: %s is \"%.*s\"; expected %s from %g to %g, with no unit symbol; "
                   "convert it to SI units",
                   reader->path, reader->line_number, key->name,
                   DC_STR_ARG(truncate_for_message(reader->value)),
                   is_integer ? "an integer" : "a number", key->min, key->max);
}

/* Runs before the other keys are parsed, because a later format can have unknown keys. */
static decrest_status check_format(setting_reader reader, decrest_error *err)
{
    while (read_setting(&reader)) {
        if (!dc_str_equal_ignore_case(reader.key, keys[KEY_FORMAT].name))
            continue;
        double format;
        DC_TRY(parse_number(&reader, &keys[KEY_FORMAT], &format, err));
        if ((int)format > DC_DEVICE_FORMAT)
            return dc_fail(
                err, DECREST_BAD_INPUT,
                "%s:%zu: format %.0f is not supported; expected at most %d, or upgrade decrest",
                reader.path, reader.line_number, format, DC_DEVICE_FORMAT);
        return DECREST_OK;
    }
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the format key is missing; add \"format = %d\" if this is a device "
                   "description",
                   reader.path, DC_DEVICE_FORMAT);
}

static decrest_status parse_setting(const setting_reader *reader, device_settings *settings,
                                    decrest_error *err)
{
    size_t index = 0;
    while (index < DC_ARRAY_SIZE(keys) && !dc_str_equal_ignore_case(reader->key, keys[index].name))
        index++;
    if (!reader->value.size)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: \"%.*s\" has no value; write KEY = VALUE, or # before a comment",
                       reader->path, reader->line_number,
                       DC_STR_ARG(truncate_for_message(reader->key)));
    if (index == DC_ARRAY_SIZE(keys))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: unknown key \"%.*s\"; docs/device.md lists the keys", reader->path,
                       reader->line_number, DC_STR_ARG(truncate_for_message(reader->key)));
    if (settings->line_numbers[index])
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: duplicate key %s, first set on line %zu; remove one", reader->path,
                       reader->line_number, keys[index].name, settings->line_numbers[index]);
    settings->line_numbers[index] = reader->line_number;
    if (index != KEY_NAME)
        return parse_number(reader, &keys[index], &settings->numbers[index], err);
    settings->name = reader->value;
    return DECREST_OK;
}

static decrest_status parse_settings(const char *path, dc_str text, device_settings *settings,
                                     decrest_error *err)
{
    setting_reader reader = {.path = path, .remaining = text};
    *settings = (device_settings){0};
    DC_TRY(check_format(reader, err));
    while (read_setting(&reader))
        DC_TRY(parse_setting(&reader, settings, err));
    return DECREST_OK;
}

static bool has_field(const device_settings *settings, size_t offset)
{
    for (size_t i = KEY_SOC + 1; i < DC_ARRAY_SIZE(keys); i++)
        if (keys[i].offset == offset)
            return settings->line_numbers[i] > 0;
    return false;
}

/* Whether terms of `kind` take their neutral value instead of being inherited. A rate in a format 1
 * file was fitted without those terms, so it already includes their effect. */
static bool should_neutralize(const device_settings *settings, device_key_kind kind)
{
    if (settings->numbers[KEY_FORMAT] != 1)
        return false;
    bool has_matrix_rate = has_field(settings, offsetof(dc_device, matrix_macs_per_s));
    bool has_vector_rate = has_field(settings, offsetof(dc_device, vector_bytes_per_s));
    switch (kind) {
    case KEY_GRAPH_TERM: return has_matrix_rate || has_vector_rate;
    case KEY_MATRIX_TERM: return has_matrix_rate;
    case KEY_VECTOR_TERM: return has_vector_rate;
    default: return false;
    }
}

static decrest_status apply_settings(dc_pool *pool, const device_settings *settings,
                                     dc_device *device, decrest_error *err)
{
    if (settings->line_numbers[KEY_NAME])
        DC_CHECK_ALLOC(device->name = dc_str_copy(pool, settings->name));
    if (settings->line_numbers[KEY_SOC])
        device->soc = (uint32_t)settings->numbers[KEY_SOC];
    for (size_t i = KEY_SOC + 1; i < DC_ARRAY_SIZE(keys); i++) {
        double *field = get_field(device, &keys[i]);
        if (settings->line_numbers[i])
            *field = settings->numbers[i];
        else if (keys[i].kind == KEY_SUPPLY)
            *field = NAN;
        else if (should_neutralize(settings, keys[i].kind))
            *field = keys[i].neutral_value;
    }
    if (has_field(settings, offsetof(dc_device, latency_error_factor)) &&
        !has_field(settings, offsetof(dc_device, quantized_latency_error_factor)))
        device->quantized_latency_error_factor = device->latency_error_factor;
    return DECREST_OK;
}

static decrest_status load_built_in_device(dc_pool *pool, uint32_t soc, dc_device *device,
                                           decrest_error *err)
{
    device_settings settings;
    *device = (dc_device){0};
    DC_TRY(parse_settings("built-in device description",
                          dc_str_from_cstr(dc_device_get_built_in_text(soc)), &settings, err));
    return apply_settings(pool, &settings, device, err);
}

decrest_status dc_device_select(dc_pool *pool, const char *path, uint32_t soc, dc_device *device,
                                decrest_error *err)
{
    if (!path)
        return load_built_in_device(pool, soc, device, err);

    dc_str text;
    device_settings settings;
    DC_TRY(dc_text_read(pool, path, MAX_FILE_BYTES, &text, err));
    DC_TRY(parse_settings(path, text, &settings, err));
    if (settings.line_numbers[KEY_SOC])
        soc = (uint32_t)settings.numbers[KEY_SOC];
    DC_TRY(load_built_in_device(pool, soc, device, err));
    DC_CHECK_ALLOC(device->name = dc_format(pool, "%s", dc_path_get_basename(path)));
    return apply_settings(pool, &settings, device, err);
}

decrest_status dc_device_read(dc_pool *pool, const char *path, dc_device *device,
                              decrest_error *err)
{
    return dc_device_select(pool, path, DC_DEFAULT_SOC, device, err);
}

static const char *format_value(dc_pool *pool, const dc_device *device, const device_key *key)
{
    switch (key->kind) {
    case KEY_FORMAT: return dc_format_double(pool, DC_DEVICE_FORMAT);
    case KEY_NAME: return device->name;
    case KEY_SOC: return dc_format_double(pool, device->soc);
    default: return dc_format_double(pool, *get_field(device, key));
    }
}

decrest_status dc_device_serialize(dc_pool *pool, const dc_device *device, dc_str *text,
                                   decrest_error *err)
{
    if (strpbrk(device->name, "#\r\n"))
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "the device name has \"#\" or a line break at byte %zu; expected neither",
                       strcspn(device->name, "#\r\n"));
    dc_buffer buffer = {.pool = pool};
    for (const device_key *key = keys; key < keys + DC_ARRAY_SIZE(keys); key++) {
        if (key->kind == KEY_SUPPLY && isnan(*get_field(device, key)))
            continue;
        const char *value = format_value(pool, device, key), *line;
        DC_CHECK_ALLOC(value);
        DC_CHECK_ALLOC(line = dc_format(pool, "%s = %s\n", key->name, value));
        dc_buffer_append(&buffer, dc_str_from_cstr(line));
    }
    DC_CHECK_ALLOC(!buffer.has_failed);
    *text = dc_buffer_get_str(&buffer);

    /* Parsing the text checks the ranges. */
    return parse_settings(device->name, *text, &(device_settings){0}, err);
}
