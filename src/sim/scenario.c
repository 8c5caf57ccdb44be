/* Parses and validates a scenario's JSON. scenario.h defines the terms. */
#include "sim/scenario.h"

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

extern const char dc_scenario_voltage_sweep[], dc_scenario_discharge[], dc_scenario_heat[],
    dc_scenario_cold_battery[], dc_scenario_three_models[];

const char *const *decrest_scenario_names(void)
{
    static const char *const names[] = {"voltage-sweep", "discharge",    "heat",
                                        "cold-battery",  "three-models", NULL};
    return names;
}

/* In the order of decrest_scenario_names(). */
static const char *const BUILT_IN_JSON[] = {dc_scenario_voltage_sweep, dc_scenario_discharge,
                                            dc_scenario_heat, dc_scenario_cold_battery,
                                            dc_scenario_three_models};

enum { MAX_FILE_BYTES = 128 << 10, MAX_KEY_BYTES = 80, MAX_QUOTED_BYTES = 60 };

typedef enum {
    REAL,
    INTEGER,
    CURVE,                       /* a constant, or a piecewise-linear function of time */
    PER_STAGE_ARRAY,             /* one number per stage (subgraph) of the model */
    PER_PERFORMANCE_LEVEL_ARRAY, /* one number per NPU performance level */
    BOOLEAN,
    GOVERNOR_MODE, /* the name of a decrest_mode */
} scenario_value_type;

typedef struct {
    const char *name; /* "KEY" or "GROUP.KEY" */
    size_t offset;    /* in dc_scenario, or in dc_sim_model */
    scenario_value_type type;
    double min, max;
    double default_value; /* of a REAL, an INTEGER or a CURVE; NAN for none */
} scenario_key;

#define FIELD(field) offsetof(dc_scenario, field)
#define UNIT_FIELD(unit, field) (FIELD(unit) + offsetof(dc_sim_unit, field))

/* clang-format off */
#define UNIT_KEYS(unit)                                                                            \
    {#unit ".stage_times_s", UNIT_FIELD(unit, stage_latencies_s), PER_STAGE_ARRAY, 1e-6, 10},              \
    {#unit ".power_w", UNIT_FIELD(unit, power_w), REAL, 0.01, 1000, 4},                            \
    {#unit ".peak_a", UNIT_FIELD(unit, peak_a), REAL, 0.01, 500, 2},                               \
    {#unit ".c_per_w", UNIT_FIELD(unit, resistance_c_per_w), REAL, 0, 100, 3},                     \
    {#unit ".lag_s", UNIT_FIELD(unit, time_constant_s), REAL, 1, 1e4, 8},                          \
    {#unit ".trip_c", UNIT_FIELD(unit, trip_c), REAL, 20, 200, 95},                                \
    {#unit ".other_load", UNIT_FIELD(unit, external_load), CURVE, 0, 0.9, 0}
/* clang-format on */

/* Each JSON key is followed by the field that names its quantity. dc_scenario_init() sets the
 * defaults of performance_levels and protection. */
static const scenario_key KEYS[] = {
    {"duration_s", FIELD(duration_s), INTEGER, 1, 86400, 600},
    {"seed", FIELD(seed), INTEGER, 0, 4e9, 1},
    UNIT_KEYS(cpu),
    UNIT_KEYS(gpu),
    UNIT_KEYS(npu),
    {"handover_s", FIELD(transfer_latency_s), REAL, 0, 1, 0},
    {"run_spread", FIELD(latency_sigma), REAL, 0.001, 0.5, 0.01},
    {"switch_s", FIELD(session_creation_s), REAL, 0, 600, 2},
    {"barriers.time", FIELD(barriers.latency_factor), REAL, 1, 10, 1.04},
    {"barriers.peak_a", FIELD(barriers.peak_a), REAL, 0.01, 500, NAN},
    {"clocks.times", FIELD(performance_levels.latency_factors), PER_PERFORMANCE_LEVEL_ARRAY, 1, 20},
    {"clocks.peaks", FIELD(performance_levels.peak_factors), PER_PERFORMANCE_LEVEL_ARRAY, 0.01, 1},
    {"clocks.powers", FIELD(performance_levels.power_factors), PER_PERFORMANCE_LEVEL_ARRAY, 0.01,
     1},
    {"protection.onset_v", FIELD(protection.onset_v), REAL, 0, 5},
    {"protection.onset_v_per_a", FIELD(protection.onset_v_per_a), REAL, 0, 10},
    {"protection.onset_width_v", FIELD(protection.onset_width_v), REAL, 1e-4, 1},
    {"protection.throttled_time", FIELD(protection.throttled_latency_factor), REAL, 1, 20},
    {"protection.shutdown_v", FIELD(protection.shutdown_v), REAL, 0.5, 5},
    {"protection.software_percent", FIELD(protection.software_threshold_percent), REAL, 0, 100},
    {"protection.software_time", FIELD(protection.software_latency_factor), REAL, 1, 20},
    {"battery.capacity_wh", FIELD(battery.capacity_wh), REAL, 0.01, 1e4, 19},
    {"battery.percent", FIELD(battery.initial_percent), REAL, 0, 100, 100},
    {"battery.ohm", FIELD(battery.resistance_ohm), REAL, 0, 10, 0.08},
    {"battery.temperature_c", FIELD(battery.temperature_c), REAL, -20, 80, 25},
    {"battery.forced_percent", FIELD(battery.charge_override_percent), CURVE, 0, 100, NAN},
    {"battery.bench_v", FIELD(battery.bench_supply_v), CURVE, 1, 5, NAN},
    {"battery.on_mains", FIELD(battery.on_mains), CURVE, 0, 1, NAN},
    {"sink.c_per_w", FIELD(heat_sink.resistance_c_per_w), REAL, 0, 100, 2},
    {"sink.lag_s", FIELD(heat_sink.time_constant_s), REAL, 1, 1e5, 400},
    {"sink.board_share", FIELD(heat_sink.board_fraction), REAL, 0, 1, 0.7},
    {"sink.board_trip_c", FIELD(heat_sink.board_trip_c), REAL, 20, 200, NAN},
    {"sink.ambient_c", FIELD(heat_sink.ambient_c), CURVE, -40, 80, 25},
    {"rest_w", FIELD(base_power_w), CURVE, 0, 1000, 0},
    {"app.rate_hz", FIELD(app.rate_hz), REAL, 0, 1e5, 0},
    {"app.deadline_s", FIELD(app.deadline_s), REAL, 0, 100, 0},
    {"app.in_flight", FIELD(app.max_concurrent_requests), INTEGER, 1, 256, 1},
    {"app.current_limit_a", FIELD(app.current_limit_a), REAL, 0, 500, 0},
    {"app.power_limit_w", FIELD(app.power_limit_w), REAL, 0, 1e4, 0},
    {"app.mode", FIELD(app.governor_mode), GOVERNOR_MODE},
    {"sensors.noise", FIELD(sensors.noise_factor), REAL, 0, 20, 1},
    {"sensors.delay_s", FIELD(sensors.delay_s), INTEGER, 0, DC_SIM_MAX_SENSOR_DELAY_S, 1},
    {"sensors.reports_resistance", FIELD(sensors.reports_resistance), BOOLEAN},
    {"described.onset_v", FIELD(specs.onset_v), REAL, 0, 5, NAN},
    {"described.onset_v_per_a", FIELD(specs.onset_v_per_a), REAL, 0, 10, NAN},
    {"described.battery_ohm", FIELD(specs.battery_ohm), REAL, 0, 10, NAN},
    {"described.cpu_peak_a", FIELD(specs.cpu_peak_a), REAL, 0.01, 500, NAN},
    {"described.gpu_peak_a", FIELD(specs.gpu_peak_a), REAL, 0.01, 500, NAN},
    {"described.fused_peak_a", FIELD(specs.npu_peak_without_barriers_a), REAL, 0.01, 500, NAN},
    {"described.split_peak_a", FIELD(specs.npu_peak_with_barriers_a), REAL, 0.01, 500, NAN},
    {"described.peaks_are_measured", FIELD(specs.peaks_are_measured), BOOLEAN},
    {"described.peak_error_factor", FIELD(specs.peak_error_factor), REAL, 1, 1000, 1.48},
};

#define MODEL_FIELD(field) offsetof(dc_sim_model, field)

/* Each request is simulated, so the ranges of the rate and the latencies are narrower. */
static const scenario_key MODEL_KEYS[] = {
    {"priority", MODEL_FIELD(priority), INTEGER, -1000, 1000, 0},
    {"rate_hz", MODEL_FIELD(rate_hz), REAL, 0, 1000, 0},
    {"deadline_s", MODEL_FIELD(deadline_s), REAL, 0, 100, 0},
    {"in_flight", MODEL_FIELD(max_concurrent_requests), INTEGER, 1, DC_SIM_MAX_MODEL_REQUESTS, 1},
    {"cpu.stage_times_s", MODEL_FIELD(stage_latencies_s[DECREST_CPU]), PER_STAGE_ARRAY, 1e-4, 10},
    {"gpu.stage_times_s", MODEL_FIELD(stage_latencies_s[DECREST_GPU]), PER_STAGE_ARRAY, 1e-4, 10},
    {"npu.stage_times_s", MODEL_FIELD(stage_latencies_s[DECREST_NPU]), PER_STAGE_ARRAY, 1e-4, 10},
    {"npu.peak_a", MODEL_FIELD(npu_peak_a), REAL, 0.01, 500, NAN},
    {"barriers.time", MODEL_FIELD(barrier_latency_factor), REAL, 1, 10, 1.04},
    {"barriers.peak_a", MODEL_FIELD(barrier_peak_a), REAL, 0.01, 500, NAN},
};

/* The keys that "models" replaces. */
static const char *const WORKLOAD_KEYS[] = {
    "cpu.stage_times_s",      "gpu.stage_times_s",     "npu.stage_times_s", "barriers.time",
    "barriers.peak_a",        "app.rate_hz",           "app.deadline_s",    "app.in_flight",
    "described.fused_peak_a", "described.split_peak_a"};

/* Reads the keys of one JSON object into one struct. */
typedef struct {
    const char *path;
    const char *prefix; /* of a key's name in messages, such as "models[1]." */
    const scenario_key *keys;
    size_t key_count;
    void *destination;
    bool rejects_workload_keys;
} key_reader;

double dc_curve_interpolate(const dc_curve *curve, double x)
{
    if (!curve->point_count)
        return NAN;
    size_t next_index = 0;
    while (next_index < curve->point_count && curve->points[next_index].x <= x)
        next_index++;
    if (next_index == 0 || next_index == curve->point_count)
        return curve->points[next_index ? next_index - 1 : 0].y;
    double x0 = curve->points[next_index - 1].x, y0 = curve->points[next_index - 1].y;
    double x1 = curve->points[next_index].x, y1 = curve->points[next_index].y;
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0);
}

static void set_defaults(const scenario_key *keys, size_t key_count, void *destination)
{
    for (const scenario_key *key = keys; key < keys + key_count; key++) {
        void *field = (char *)destination + key->offset;
        if (key->type == REAL || key->type == INTEGER)
            *(double *)field = key->default_value;
        else if (key->type == CURVE && !isnan(key->default_value))
            *(dc_curve *)field = (dc_curve){.point_count = 1, .points = {{0, key->default_value}}};
    }
}

void dc_scenario_select_model(const dc_scenario *scenario, size_t model_index, dc_scenario *result)
{
    const dc_sim_model model = scenario->models[model_index];
    if (result != scenario)
        *result = *scenario;
    result->cpu.stage_latencies_s = model.stage_latencies_s[DECREST_CPU];
    result->gpu.stage_latencies_s = model.stage_latencies_s[DECREST_GPU];
    result->npu.stage_latencies_s = model.stage_latencies_s[DECREST_NPU];
    result->npu.peak_a = result->specs.npu_peak_without_barriers_a = model.npu_peak_a;
    result->barriers.peak_a = result->specs.npu_peak_with_barriers_a = model.barrier_peak_a;
    result->barriers.latency_factor = model.barrier_latency_factor;
    result->app.rate_hz = model.rate_hz;
    result->app.deadline_s = model.deadline_s;
    result->app.max_concurrent_requests = model.max_concurrent_requests;
}

void dc_scenario_init(dc_scenario *scenario)
{
    *scenario = (dc_scenario){0};
    set_defaults(KEYS, DC_ARRAY_SIZE(KEYS), scenario);
    scenario->protection = dc_default_soc_protection;
    /* Performance level 1 has the factors that arXiv 2607.16555 measured at its "sustained" NPU
     * clock setting. */
    scenario->performance_levels.latency_factors =
        (dc_sim_array){DC_PERFORMANCE_MODE_COUNT, {1, 1.19, 1.43, 2.22}};
    scenario->performance_levels.peak_factors =
        (dc_sim_array){DC_PERFORMANCE_MODE_COUNT, {1, 0.734, 0.6, 0.45}};
    scenario->performance_levels.power_factors =
        (dc_sim_array){DC_PERFORMANCE_MODE_COUNT, {1, 0.755, 0.55, 0.36}};
}

static bool parse_number(const scenario_key *key, const json_t *value, double *number)
{
    *number = json_number_value(value);
    return json_is_number(value) && *number >= key->min && *number <= key->max &&
           (key->type != INTEGER || *number == floor(*number));
}

static bool parse_array(const scenario_key *key, const json_t *value, dc_sim_array *array)
{
    array->count = json_array_size(value);
    bool is_valid = key->type == PER_PERFORMANCE_LEVEL_ARRAY
                        ? array->count == DC_PERFORMANCE_MODE_COUNT
                        : array->count && array->count <= DC_SIM_MAX_STAGES;
    for (size_t i = 0; is_valid && i < array->count; i++)
        is_valid = parse_number(key, json_array_get(value, i), &array->items[i]);
    return is_valid;
}

static bool parse_curve(const scenario_key *key, const json_t *value, dc_curve *curve)
{
    curve->point_count = json_is_array(value) ? json_array_size(value) : 1;
    if (!json_is_array(value))
        return parse_number(key, value, &curve->points[0].y);
    bool is_valid = curve->point_count && curve->point_count <= DC_SIM_MAX_CURVE_POINTS;
    for (size_t i = 0; is_valid && i < curve->point_count; i++) {
        const json_t *point = json_array_get(value, i), *time = json_array_get(point, 0);
        curve->points[i].x = json_number_value(time);
        is_valid = json_array_size(point) == 2 && json_is_number(time) &&
                   curve->points[i].x >= (i ? curve->points[i - 1].x : 0) &&
                   parse_number(key, json_array_get(point, 1), &curve->points[i].y);
    }
    return is_valid;
}

static bool parse_governor_mode(const json_t *value, decrest_mode *mode)
{
    const char *const *names = decrest_mode_names();
    for (decrest_mode i = 0; json_is_string(value) && names[i]; i++) {
        if (dc_str_equal_ignore_case(dc_str_from_cstr(json_string_value(value)), names[i])) {
            *mode = i;
            return true;
        }
    }
    return false;
}

/* Returns false if `value` has the wrong type or is out of range for `key`. */
static bool parse_value(const scenario_key *key, const json_t *value, void *field)
{
    switch (key->type) {
    case CURVE: return parse_curve(key, value, field);
    case PER_STAGE_ARRAY:
    case PER_PERFORMANCE_LEVEL_ARRAY: return parse_array(key, value, field);
    case BOOLEAN: *(bool *)field = json_is_true(value); return json_is_boolean(value);
    case GOVERNOR_MODE: return parse_governor_mode(value, field);
    default: return parse_number(key, value, field);
    }
}

/* Fails with `PATH: "NAME" is VALUE; expected EXPECTED`. `value` is NULL if the key is missing. */
static decrest_status reject_value(const char *path, const char *name, const json_t *value,
                                   const char *expected, decrest_error *err)
{
    char text[MAX_QUOTED_BYTES + 1] = "";
    size_t size = json_dumpb(value, text, MAX_QUOTED_BYTES,
                             JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    return dc_fail(err, DECREST_BAD_INPUT, "%s: \"%s\" is %s%s; expected %s", path, name,
                   value ? text : "missing", size > MAX_QUOTED_BYTES ? "..." : "", expected);
}

static decrest_status read_key(const key_reader *reader, const char *key_name, const json_t *value,
                               decrest_error *err)
{
    static const char *const type_descriptions[] = {
        [REAL] = "a number",
        [INTEGER] = "an integer",
        [CURVE] = "a number, or up to 64 [seconds, value] pairs sorted by time, with values",
        [PER_STAGE_ARRAY] = "an array of 1 to 4 numbers",
        [PER_PERFORMANCE_LEVEL_ARRAY] = "an array of 4 numbers",
        [BOOLEAN] = "true or false",
        [GOVERNOR_MODE] = "\"auto\", \"performance\", \"balanced\" or \"saver\"",
    };
    const char *path = reader->path;
    char name[2 * MAX_KEY_BYTES];
    snprintf(name, sizeof name, "%s%s", reader->prefix, key_name);
    for (size_t i = 0; reader->rejects_workload_keys && i < DC_ARRAY_SIZE(WORKLOAD_KEYS); i++)
        if (strcmp(WORKLOAD_KEYS[i], key_name) == 0)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: \"%s\" describes a single model, but the scenario has \"models\"; "
                           "remove it, and describe each model there",
                           path, name);
    for (const scenario_key *key = reader->keys; key < reader->keys + reader->key_count; key++) {
        if (strcmp(key->name, key_name) != 0)
            continue;
        if (parse_value(key, value, (char *)reader->destination + key->offset))
            return DECREST_OK;
        if (key->type == BOOLEAN || key->type == GOVERNOR_MODE)
            return reject_value(path, name, value, type_descriptions[key->type], err);
        char expected[128];
        snprintf(expected, sizeof expected, "%s from %g to %g", type_descriptions[key->type],
                 key->min, key->max);
        return reject_value(path, name, value, expected, err);
    }
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: unknown key \"%s\"; docs/simulator.md lists the keys", path, name);
}

static bool is_key_group(const key_reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->key_count; i++) {
        dc_str member = dc_str_from_cstr(reader->keys[i].name);
        dc_str group = dc_str_consume_token(&member, '.');
        if (member.size && dc_str_equal_cstr(group, name))
            return true;
    }
    return false;
}

/* Reads one member of the reader's object: a key, or a group of keys. */
static decrest_status read_member(const key_reader *reader, const char *member, json_t *value,
                                  decrest_error *err)
{
    char name[MAX_KEY_BYTES];
    if (!is_key_group(reader, member))
        return read_key(reader, member, value, err);
    snprintf(name, sizeof name, "%s%s", reader->prefix, member);
    if (!json_is_object(value))
        return reject_value(reader->path, name, value, "an object", err);
    const char *key;
    json_t *key_value;
    json_object_foreach(value, key, key_value)
    {
        snprintf(name, sizeof name, "%s.%s", member, key);
        DC_TRY(read_key(reader, name, key_value, err));
    }
    return DECREST_OK;
}

/* `arrays` is indexed by decrest_unit_kind. At least one must be present, and all of one length. */
static decrest_status check_stage_counts(const key_reader *reader, const dc_sim_array *arrays,
                                         bool requires_npu, decrest_error *err)
{
    const char *const *kind_names = decrest_unit_kind_names();
    size_t reference_kind = DECREST_NPU;
    while (!requires_npu && reference_kind > 0 && !arrays[reference_kind].count)
        reference_kind--;
    size_t expected_count = arrays[reference_kind].count;
    if (!expected_count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%snpu.stage_times_s\" is missing; expected an array of 1 to 4 "
                       "latencies in seconds, one per model stage; %s",
                       reader->path, reader->prefix,
                       requires_npu ? "the first model, and a model with barriers, need an NPU"
                                    : "a model needs them for at least one unit");
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        if (arrays[kind].count && arrays[kind].count != expected_count)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: \"%s%s.stage_times_s\" has length %zu; expected %zu, as in "
                           "\"%s.stage_times_s\"",
                           reader->path, reader->prefix, kind_names[kind], arrays[kind].count,
                           expected_count, kind_names[reference_kind]);
    return DECREST_OK;
}

static decrest_status read_model(dc_pool *pool, const char *path, json_t *object, size_t index,
                                 dc_sim_model *model, decrest_error *err)
{
    key_reader reader = {.path = path,
                         .keys = MODEL_KEYS,
                         .key_count = DC_ARRAY_SIZE(MODEL_KEYS),
                         .destination = model};
    DC_CHECK_ALLOC(model->name = dc_format(pool, "models[%zu]", index));
    DC_CHECK_ALLOC(reader.prefix = dc_format(pool, "%s.", model->name));
    if (!json_is_object(object))
        return reject_value(path, model->name, object, "an object", err);
    set_defaults(MODEL_KEYS, DC_ARRAY_SIZE(MODEL_KEYS), model);
    const char *member;
    json_t *value;
    json_object_foreach(object, member, value)
    {
        if (strcmp(member, "name") != 0) {
            DC_TRY(read_member(&reader, member, value, err));
            continue;
        }
        char name[MAX_KEY_BYTES];
        snprintf(name, sizeof name, "%sname", reader.prefix);
        if (!json_is_string(value))
            return reject_value(path, name, value, "a string", err);
        DC_CHECK_ALLOC(model->name = dc_format(pool, "%s", json_string_value(value)));
    }
    bool requires_npu = index == 0 || !isnan(model->barrier_peak_a);
    return check_stage_counts(&reader, model->stage_latencies_s, requires_npu, err);
}

/* Call it after the other keys are read. */
static decrest_status read_models(dc_pool *pool, const char *path, const json_t *array,
                                  dc_scenario *scenario, decrest_error *err)
{
    scenario->model_count = json_array_size(array);
    if (!scenario->model_count || scenario->model_count > DC_SIM_MAX_MODELS)
        return reject_value(path, "models", array, "an array of 1 to 8 objects", err);
    for (size_t i = 0; i < scenario->model_count; i++) {
        dc_sim_model *model = &scenario->models[i];
        DC_TRY(read_model(pool, path, json_array_get(array, i), i, model, err));
        if (isnan(model->npu_peak_a))
            model->npu_peak_a = scenario->npu.peak_a;
    }
    dc_scenario_select_model(scenario, 0, scenario);
    return DECREST_OK;
}

static decrest_status check_format_version(const char *path, const json_t *root, decrest_error *err)
{
    const json_t *value = json_object_get(root, "format");
    double format_version = json_number_value(value);
    if (format_version > (double)DC_SCENARIO_FORMAT_VERSION)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"format\" is %g, but this version reads format %d; upgrade decrest",
                       path, format_version, DC_SCENARIO_FORMAT_VERSION);
    if (format_version != (double)DC_SCENARIO_FORMAT_VERSION)
        return reject_value(path, "format", value, "a JSON object with \"format\": 1", err);
    return DECREST_OK;
}

static decrest_status read_root(dc_pool *pool, const char *path, json_t *root,
                                dc_scenario *scenario, decrest_error *err)
{
    /* The version is checked first, because a newer file would fail on its unknown keys. */
    DC_TRY(check_format_version(path, root, err));
    const char *name, *scenario_name = dc_path_get_basename(path);
    json_t *value;
    const json_t *models = json_object_get(root, "models");
    const key_reader reader = {.path = path,
                               .prefix = "",
                               .keys = KEYS,
                               .key_count = DC_ARRAY_SIZE(KEYS),
                               .destination = scenario,
                               .rejects_workload_keys = models != NULL};
    dc_scenario_init(scenario);
    json_object_foreach(root, name, value)
    {
        if (dc_str_is_one_of(dc_str_from_cstr(name), "name note") && !json_is_string(value))
            return reject_value(path, name, value, "a string", err);
        if (strcmp(name, "name") == 0)
            scenario_name = json_string_value(value);
        else if (!dc_str_is_one_of(dc_str_from_cstr(name), "format note models"))
            DC_TRY(read_member(&reader, name, value, err));
    }
    DC_CHECK_ALLOC(scenario->name = dc_format(pool, "%s", scenario_name));
    if (models)
        return read_models(pool, path, models, scenario, err);
    const dc_sim_array arrays[] = {[DECREST_CPU] = scenario->cpu.stage_latencies_s,
                                   [DECREST_GPU] = scenario->gpu.stage_latencies_s,
                                   [DECREST_NPU] = scenario->npu.stage_latencies_s};
    return check_stage_counts(&reader, arrays, true, err);
}

static decrest_status read_scenario_text(dc_pool *pool, const char *path_or_name, dc_str *text,
                                         decrest_error *err)
{
    if (dc_path_exists(path_or_name) && !dc_path_is_directory(path_or_name))
        return dc_text_read(pool, path_or_name, MAX_FILE_BYTES, text, err);
    const decrest_strings names = {decrest_scenario_names(), DC_ARRAY_SIZE(BUILT_IN_JSON)};
    for (size_t i = 0; i < names.count; i++) {
        *text = dc_str_from_cstr(BUILT_IN_JSON[i]);
        if (strcmp(path_or_name, names.items[i]) == 0)
            return DECREST_OK;
    }
    const char *name_list;
    DC_CHECK_ALLOC(name_list = dc_join_strings(pool, names, ", "));
    return dc_fail(err, DECREST_IO,
                   "%s: no such file or built-in scenario; expected a JSON file or one of %s",
                   path_or_name, name_list);
}

decrest_status dc_scenario_read(dc_pool *pool, const char *path_or_name, dc_scenario *scenario,
                                decrest_error *err)
{
    dc_str text;
    json_error_t json_error;
    DC_TRY(read_scenario_text(pool, path_or_name, &text, err));
    json_t *root =
        json_loadb(text.size ? text.data : "", text.size, JSON_REJECT_DUPLICATES, &json_error);
    if (!root)
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%d:%d: invalid JSON: %s", path_or_name,
                       json_error.line, json_error.column, json_error.text);
    decrest_status status = read_root(pool, path_or_name, root, scenario, err);
    json_decref(root);
    return status;
}
