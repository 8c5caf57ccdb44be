#include "sweep/settings.h"

#include "base/hash.h"
#include "base/number.h"
#include "base/options.h"
#include "device/device.h"

#include <math.h>

enum { MAX_VARIANT_COUNT = 32, MAX_NAME_LENGTH = 40, MAX_STEP_COUNT = 50000 };

static const double default_shutdown_v = 3.22; /* of the phone in arXiv 2607.16555 */

decrest_sweep_options decrest_sweep_defaults(void)
{
    return (decrest_sweep_options){.step_v = 0.01,
                                   .runs = 100,
                                   .repeats = 5,
                                   .power_w = 1,
                                   .slowdown = 0.1,
                                   .cool_s = 10,
                                   .timeout_s = 5,
                                   .pace_s = 0.12,
                                   .time_limit_s = 300};
}

static decrest_status check_numeric_options(const decrest_sweep_options *options,
                                            decrest_error *err)
{
    const char *missing_option = options->channel == 0   ? DC_OPTION(channel)
                                 : options->from_v == 0  ? DC_OPTION(from_v)
                                 : options->to_v == 0    ? DC_OPTION(to_v)
                                 : options->limit_a == 0 ? DC_OPTION(limit_a)
                                                         : NULL;
    DC_REQUIRE(!missing_option, "%s is missing or 0; it has no default", missing_option);
    DC_REQUIRE_RANGE(DC_OPTION(channel), options->channel, 1, 3, "");
    DC_REQUIRE(options->from_v >= DECREST_CELL_MIN_V && options->from_v <= DECREST_CELL_MAX_V,
               "%s is %g V; expected %g to %g V, the range of one cell", DC_OPTION(from_v),
               options->from_v, DECREST_CELL_MIN_V, DECREST_CELL_MAX_V);
    DC_REQUIRE_RANGE(DC_OPTION(to_v), options->to_v, DECREST_CELL_MIN_V, options->from_v, "V");
    DC_REQUIRE_RANGE(DC_OPTION(limit_a), options->limit_a, 0.01, 10, "A");
    DC_REQUIRE_RANGE(DC_OPTION(step_v), options->step_v * 1e3, 1, 200, "mV");
    DC_REQUIRE_RANGE(DC_OPTION(runs), options->runs, 1, 100000, "");
    DC_REQUIRE_RANGE(DC_OPTION(repeats), options->repeats, 1, 100, "");
    DC_REQUIRE_RANGE(DC_OPTION(power_w), options->power_w, 0.001, 50, "W");
    DC_REQUIRE_RANGE(DC_OPTION(slowdown), options->slowdown * 100, 0.1, 1000, "%");
    DC_REQUIRE_RANGE(DC_OPTION(cool_s), options->cool_s, 0, 3600, "s");
    DC_REQUIRE_RANGE(DC_OPTION(cool_c), options->cool_c, 0, 150, "degrees C");
    DC_REQUIRE_RANGE(DC_OPTION(shutdown_v), options->shutdown_v, 0, DECREST_CELL_MAX_V, "V");
    DC_REQUIRE_RANGE(DC_OPTION(timeout_s), options->timeout_s, 0.01, 60, "s");
    DC_REQUIRE_RANGE(DC_OPTION(pace_s), options->pace_s * 1e3, 0, 5000, "ms");
    DC_REQUIRE_RANGE(DC_OPTION(time_limit_s), options->time_limit_s, 0.01, 86400, "s");
    DC_REQUIRE_RANGE("the number of variants", options->variant_count, 1, MAX_VARIANT_COUNT, "");
    return DECREST_OK;
}

/* A valid name needs no escaping in a CSV file, a spreadsheet or a shell. */
static bool is_valid_name(const char *name)
{
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
    return strspn(name, ALPHANUMERIC) && !name[strspn(name, ALPHANUMERIC "._@+-")] &&
           strlen(name) <= MAX_NAME_LENGTH;
}

static decrest_status check_variant(const decrest_sweep_options *options, size_t index,
                                    decrest_error *err)
{
    const decrest_sweep_variant *variant = &options->variants[index];
    const char *name = variant->name ? variant->name : "";
    DC_REQUIRE(is_valid_name(name),
               "variant %zu: the name \"%.60s\" is invalid; expected up to %d letters, digits and "
               ". _ @ + -, starting with a letter or a digit",
               index + 1, name, MAX_NAME_LENGTH);
    for (size_t i = 0; i < index; i++)
        DC_REQUIRE(strcmp(options->variants[i].name, name) != 0,
                   "two variants are named %s; rename one", name);
    if (dc_check_range("the peak", variant->peak_a, 0.001, 50, "A", err) != DECREST_OK ||
        dc_check_range("the energy", variant->energy_j * 1e3, 0.001, 1e5, "mJ", err) != DECREST_OK)
        return dc_fail(err, DECREST_BAD_ARGUMENT, "variant %s: %s", name, err->message);
    DC_REQUIRE(variant->command || options->command || options->is_dry_run,
               "variant %s has no device command; set %s", name, DC_OPTION(command));
    return DECREST_OK;
}

/* Checks the options that a dry run does not need. */
static decrest_status check_hardware_options(const decrest_sweep_options *options,
                                             decrest_error *err)
{
    DC_REQUIRE(options->address, "%s is missing; there is no default address", DC_OPTION(address));
    DC_REQUIRE(options->output_path, "%s is missing; expected the path of a CSV file",
               DC_OPTION(output_path));
    DC_REQUIRE(options->is_cell_removed,
               "a supply connected across a battery cell can set it on fire; remove the device's "
               "cell, and confirm that with %s",
               DC_OPTION(is_cell_removed));
    return DECREST_OK;
}

static int round_to_milliunits(double value)
{
    return (int)lround(value * 1e3);
}

decrest_status dc_sweep_settings_create(dc_pool *pool, const decrest_sweep_options *options,
                                        dc_sweep_settings *settings, decrest_error *err)
{
    dc_device device;
    DC_TRY(check_numeric_options(options, err));
    for (size_t i = 0; i < options->variant_count; i++)
        DC_TRY(check_variant(options, i, err));
    if (!options->is_dry_run)
        DC_TRY(check_hardware_options(options, err));
    DC_TRY(dc_device_read(pool, options->device_path, &device, err));

    double device_shutdown_v = isnan(device.shutdown_v) ? default_shutdown_v : device.shutdown_v;
    int shutdown_mv =
        round_to_milliunits(options->shutdown_v > 0 ? options->shutdown_v : device_shutdown_v);
    int max_mv = round_to_milliunits(options->from_v), min_mv = round_to_milliunits(options->to_v);
    int step_mv = round_to_milliunits(options->step_v);
    if (!options->allows_shutdown && min_mv < shutdown_mv + DC_SHUTDOWN_MARGIN_MV)
        min_mv = shutdown_mv + DC_SHUTDOWN_MARGIN_MV;
    int decrement_count = (max_mv - min_mv) / step_mv;
    DC_REQUIRE(decrement_count >= 1,
               "no step fits between %.3f V and %.3f V, the minimum that %s and the shutdown "
               "voltage allow; raise %s",
               max_mv / 1e3, min_mv / 1e3, DC_OPTION(to_v), DC_OPTION(from_v));
    size_t step_count = (size_t)decrement_count * options->repeats * options->variant_count;
    DC_REQUIRE(step_count <= MAX_STEP_COUNT,
               "the sweep has over %zu steps; expected at most %d; increase %s", step_count,
               MAX_STEP_COUNT, DC_OPTION(step_v));
    *settings = (dc_sweep_settings){.options = options,
                                    .max_mv = max_mv,
                                    .min_mv = max_mv - decrement_count * step_mv,
                                    .step_mv = step_mv,
                                    .shutdown_mv = shutdown_mv,
                                    .limit_ma = round_to_milliunits(options->limit_a)};
    return DECREST_OK;
}

/* `prefix` is a variant's name, or empty. `value` is NULL after an allocation failure. */
static void append_setting(dc_buffer *buffer, const char *prefix, const char *key,
                           const char *value)
{
    const char *line =
        value ? dc_format(buffer->pool, "# %s%s%s = %s\n", prefix, *prefix ? "." : "", key, value)
              : NULL;
    buffer->has_failed |= !line;
    dc_buffer_append(buffer, dc_str_from_cstr(line ? line : ""));
}

void dc_sweep_settings_serialize(const dc_sweep_settings *settings, dc_buffer *buffer)
{
    const decrest_sweep_options *options = settings->options;
    dc_pool *pool = buffer->pool;
    const struct {
        const char *key;
        double value;
    } entries[] = {
        {"channel", options->channel},
        {"from_v", settings->max_mv / 1e3},
        {"to_v", settings->min_mv / 1e3},
        {"step_v", settings->step_mv / 1e3},
        {"limit_a", settings->limit_ma / 1e3},
        {"runs", options->runs},       /* inferences per step */
        {"repeats", options->repeats}, /* passes per variant */
        {"power_w", options->power_w},
        {"slowdown", options->slowdown}, /* the latency increase that counts as throttling */
        {"cool_s", options->cool_s},     /* the cool-down time before each step */
        {"cool_to_c", options->cool_c},  /* the temperature to cool down to */
        {"curve", options->wants_curve}, /* continue a pass after throttling starts */
        {"allow_shutdown", options->allows_shutdown},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(entries); i++)
        append_setting(buffer, "", entries[i].key, dc_format_double(pool, entries[i].value));
    for (size_t i = 0; i < options->variant_count; i++) {
        const decrest_sweep_variant *variant = &options->variants[i];
        dc_digest digest = {0}; /* the command's text may span lines, or contain a secret */
        dc_digest_add(&digest, dc_str_from_cstr(dc_sweep_get_command(settings, variant)));
        append_setting(buffer, variant->name, "peak_a", dc_format_double(pool, variant->peak_a));
        append_setting(buffer, variant->name, "energy_j",
                       dc_format_double(pool, variant->energy_j));
        append_setting(buffer, variant->name, "command_hash", dc_digest_format(pool, digest));
    }
}
