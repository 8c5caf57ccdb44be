#include "engine/unit_set.h"

#include "base/options.h"
#include "base/system.h"
#include "governor/unit_specs.h"
#include "ort/context_session.h"

uint32_t dc_unit_set_find(const dc_unit_set *set, const char *name)
{
    for (uint32_t i = 0; i < set->unit_count; i++)
        if (strcmp(set->units[i].name, name) == 0)
            return i;
    return DC_NONE;
}

uint32_t dc_unit_set_count_units(const dc_unit_set *set, uint32_t config_mask)
{
    uint32_t unit_mask = 0;
    for (uint32_t i = 0; i < set->config_count; i++)
        unit_mask |= (config_mask >> i & 1) << set->configs[i].unit_index;
    return (uint32_t)__builtin_popcount(unit_mask);
}

OrtAllocator *dc_unit_set_get_shared_allocator(const dc_unit_set *set)
{
    for (uint32_t i = 0; i < set->unit_count; i++)
        if (set->units[i].shared_allocator)
            return set->units[i].shared_allocator;
    return NULL;
}

uint32_t dc_unit_set_get_core_count(const dc_unit_set *set)
{
    long count = set->units[DC_CPU_INDEX].session_options.thread_count;
    if (!count)
        count = dc_system_get_core_count();
    return count > 1 ? (uint32_t)count : 1;
}

/* Adds a configuration of the latest unit. */
static decrest_status add_config(dc_unit_set *set, bool is_allowed, bool has_barriers,
                                 decrest_error *err)
{
    uint32_t unit_index = set->unit_count - 1;
    DC_REQUIRE(set->config_count < DC_MAX_CONFIGS, "%s has too many NPUs; expected at most 2",
               DC_OPTION(units));
    set->allowed_config_mask |= (uint32_t)is_allowed << set->config_count;
    set->barrier_config_mask |= (uint32_t)has_barriers << set->config_count;
    set->configs[set->config_count++] = (dc_exec_config){
        .unit_index = unit_index, .power_w = dc_assumed_power_w[set->units[unit_index].kind]};
    return DECREST_OK;
}

static bool is_context_unit(const dc_model_info *info, const dc_unit_set *set, const dc_unit *unit)
{
    const dc_context_model *context = dc_model_info_get_context(info);
    return context && set->context_unit_index == DC_NONE && dc_unit_accepts_context(unit, context);
}

static decrest_status add_unavailable_unit(dc_pool *pool, dc_unit_set *set, const char *name,
                                           decrest_unit_kind kind, const char *reason,
                                           decrest_error *err)
{
    const decrest_unit_report report = {.name = dc_format(pool, "%s", name),
                                        .kind = kind,
                                        .trouble = dc_format(pool, "%s", reason)};
    DC_CHECK_ALLOC(report.name && report.trouble && DC_PUSH(pool, set->unavailable_units, report));
    return DECREST_OK;
}

static decrest_status add_unit(dc_pool *pool, const dc_model_info *info, dc_unit_set *set,
                               dc_unit unit, bool is_allowed, decrest_error *err)
{
    DC_REQUIRE(dc_unit_set_find(set, unit.name) == DC_NONE, "%s lists %s twice; remove one",
               DC_OPTION(units), unit.name);
    DC_REQUIRE(set->unit_count < DC_MAX_UNITS,
               "%s has too many units; expected at most %d, including the CPU", DC_OPTION(units),
               DC_MAX_UNITS);
    DC_TRY(dc_unit_apply_model_options(pool, info->opened_model, &unit, err));
    bool runs_context = is_context_unit(info, set, &unit);
    if (runs_context)
        set->context_unit_index = set->unit_count;
    set->units[set->unit_count++] = unit;
    if (!runs_context || info->contexts[false])
        DC_TRY(add_config(set, is_allowed, false, err));
    if (runs_context ? info->contexts[true] != NULL : unit.kind == DECREST_NPU && info->split_model)
        DC_TRY(add_config(set, is_allowed, true, err));
    return DECREST_OK;
}

static decrest_status check_unit_options(const dc_unit_set *set, decrest_strings options,
                                         decrest_error *err)
{
    for (size_t i = 0; i < options.count; i++) {
        dc_str rest = dc_str_from_cstr(options.items[i]), name = dc_str_consume_token(&rest, '.');
        dc_str key = dc_str_consume_token(&rest, '=');
        bool is_known_unit = false;
        for (size_t j = 0; j < set->unit_count; j++)
            is_known_unit |= dc_str_equal_cstr(name, set->units[j].name);
        for (size_t j = 0; j < set->unavailable_units.count; j++)
            is_known_unit |= dc_str_equal_cstr(name, set->unavailable_units.items[j].name);
        DC_REQUIRE(is_known_unit && key.size && rest.size,
                   "%s is \"%s\"; expected UNIT.KEY=VALUE, for one of the units in use",
                   DC_OPTION(unit_options), options.items[i]);
    }
    return DECREST_OK;
}

/* Each unit rounds a quantized model differently, so it stays on the NPU, for which it was
 * quantized, or else on the first unit. */
static void restrict_to_one_unit(dc_unit_set *set)
{
    uint32_t unit_index = set->configs[__builtin_ctz(set->allowed_config_mask)].unit_index;
    for (uint32_t i = set->unit_count; i-- > 0;)
        if (set->units[i].kind == DECREST_NPU)
            unit_index = i;
    for (uint32_t i = 0; i < set->config_count; i++)
        if (set->configs[i].unit_index != unit_index)
            set->allowed_config_mask &= ~(1u << i);
}

/* For a context model without its source. No unit follows the context unit. */
static decrest_status select_context_fallback(const dc_model_info *info, dc_unit_set *set,
                                              decrest_error *err)
{
    const dc_context_model *context = dc_model_info_get_context(info);
    set->fallback_config_index = set->config_count - 1;
    if (set->context_unit_index != DC_NONE)
        return DECREST_OK;
    dc_error_set(
        err, DECREST_MISSING,
        "%s: it is precompiled for \"%.*s\", and no unit has that provider; add %s to %s, or set "
        "%s to its source model",
        info->model->path, DC_STR_ARG(context->provider),
        context->is_for_qnn ? "npu" : "NAME=PLUGIN_PATH", DC_OPTION(units),
        DC_OPTION(fallback_path));
    for (size_t i = 0; context->is_for_qnn && i < set->unavailable_units.count; i++)
        if (set->unavailable_units.items[i].kind == DECREST_NPU)
            dc_error_set(err, DECREST_MISSING, "%s. %s: %s", err->message,
                         set->unavailable_units.items[i].name,
                         set->unavailable_units.items[i].trouble);
    return DECREST_MISSING;
}

static decrest_status apply_session_options(dc_pool *pool, decrest_strings options,
                                            dc_unit_set *set, decrest_error *err)
{
    dc_string_list copies = {0};
    for (size_t i = 0; i < options.count; i++) {
        const char *copy = dc_format(pool, "%s", options.items[i]);
        DC_CHECK_ALLOC(copy && DC_PUSH(pool, copies, copy));
    }
    for (uint32_t u = 0; u < set->unit_count; u++) {
        set->units[u].session_options.settings = DC_STRINGS(copies);
        for (size_t i = 0; i < copies.count; i++)
            dc_digest_add(&set->units[u].identity, dc_str_from_cstr(copies.items[i]));
    }
    return DECREST_OK;
}

decrest_status dc_unit_set_open(dc_pool *pool, const dc_ort *ort, const dc_model_info *info,
                                const decrest_runtime_options *options, dc_unit_set *set,
                                decrest_error *err)
{
    bool is_explicit = options->units.count > 0;
    decrest_strings specs = is_explicit ? options->units : dc_default_units;
    for (size_t i = 0; i < specs.count; i++)
        set->lists_cpu |= strcmp(specs.items[i], "cpu") == 0;

    dc_unit unit;
    set->context_unit_index = DC_NONE;
    DC_TRY(dc_unit_open(pool, ort, "cpu", options->unit_options, true, &unit, err));
    DC_TRY(add_unit(pool, info, set, unit, set->lists_cpu && info->has_source, err));
    for (size_t i = 0; i < specs.count; i++) {
        if (strcmp(specs.items[i], "cpu") == 0)
            continue;
        decrest_status status =
            dc_unit_open(pool, ort, specs.items[i], options->unit_options, is_explicit, &unit, err);
        if (status != DECREST_OK && (is_explicit || status != DECREST_MISSING))
            return status;
        if (status == DECREST_OK && (info->has_source || is_context_unit(info, set, &unit)))
            DC_TRY(add_unit(pool, info, set, unit, true, err));
        else
            DC_TRY(add_unavailable_unit(pool, set, unit.name, unit.kind,
                                        status == DECREST_OK ? DC_NO_SOURCE_REASON : err->message,
                                        err));
    }
    if (!info->has_source)
        DC_TRY(select_context_fallback(info, set, err));
    if (info->is_quantized && !options->moves_quantized)
        restrict_to_one_unit(set);
    DC_TRY(apply_session_options(pool, options->session_options, set, err));
    return check_unit_options(set, options->unit_options, err);
}
