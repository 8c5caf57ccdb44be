#include "split/metadata.h"

#include "base/number.h"
#include "base/options.h"
#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "ort/option_keys.h"

/* Omits an empty `text`. A NULL `text` is a failed allocation, which the editor reports. */
static void add_entry(dc_model_editor *editor, const char *key, const char *text)
{
    dc_str value = dc_editor_check_string(editor, text);
    if (value.size)
        dc_metadata_add(editor, key, value);
}

static char *copy_as_one_line(dc_pool *pool, const char *name)
{
    char *line = dc_format(pool, "%s", name);
    for (char *character = line; character && *character; character++)
        if (*character == '\n')
            *character = ' ';
    return line;
}

/* `variant` is the key prefix: "fused" for the model without barriers, or "split". */
static void add_variant(dc_model_editor *editor, const char *variant,
                        const decrest_profile *profile)
{
    add_entry(editor, dc_editor_format(editor, "%s.peak_a", variant).data,
              dc_format_double(editor->pool, profile->peak));
    add_entry(editor, dc_editor_format(editor, "%s.latency_s", variant).data,
              dc_format_double(editor->pool, profile->latency_s));
    add_entry(editor, dc_editor_format(editor, "%s.window_s", variant).data,
              dc_format_double(editor->pool, profile->window_s));
    add_entry(editor, dc_editor_format(editor, "%s.origin", variant).data,
              decrest_origin_name(profile->origin)); /* measured or estimated */
}

/* The peaks come from the power meter's recording if it is of a current, and otherwise are
 * estimated from the compiled schedules. */
static void add_variants(dc_model_editor *editor, const decrest_split_result *result,
                         bool has_barriers)
{
    const decrest_profile *recorded = result->trace ? &result->trace->inference->profile : NULL;
    bool is_recorded = recorded && dc_is_current_unit(recorded->unit);
    add_variant(editor, "fused", is_recorded ? recorded : &result->before->profile);
    if (!has_barriers)
        return;
    const decrest_split_effect *effect = result->effect;
    add_variant(editor, "split",
                is_recorded ? &(decrest_profile){.origin = effect->after_origin,
                                                 .window_s = recorded->window_s,
                                                 .latency_s = effect->after_latency_s,
                                                 .peak = effect->after_peak}
                            : &result->after->profile);
}

static void add_versions(dc_model_editor *editor)
{
    add_entry(editor, "format", dc_format(editor->pool, "%d", DC_METADATA_FORMAT));
    add_entry(editor, "version", DECREST_VERSION);
}

static void add_barriers(dc_model_editor *editor, const decrest_split_result *result)
{
    dc_string_list tensors = {0};
    for (size_t i = 0; i < result->barrier_count; i++) {
        const char *line = copy_as_one_line(editor->pool, result->barriers[i].place.tensor);
        editor->has_failed |= !line || !DC_PUSH(editor->pool, tensors, line);
    }
    add_entry(editor, "barriers", dc_join_strings(editor->pool, DC_STRINGS(tensors), "\n"));
}

static void add_target(dc_model_editor *editor, const decrest_target *target,
                       const decrest_split_result *result)
{
    dc_pool *pool = editor->pool;
    dc_string_list socs = {0};
    for (size_t i = 0; i < result->schedule_count; i++)
        editor->has_failed |= !DC_PUSH(pool, socs, result->before[i].soc_name);
    add_entry(editor, "socs", dc_join_strings(pool, DC_STRINGS(socs), "\n"));
    add_entry(editor, "dims", dc_join_strings(pool, target->dims, "\n"));
    add_entry(editor, "qnn_options", dc_join_strings(pool, target->qnn_options, "\n"));
    add_entry(editor, "compiler", result->before->compiler);
}

static void add_criteria(dc_model_editor *editor, const dc_criteria *criteria)
{
    add_entry(editor, "limits_dram", criteria->limits_dram ? "1" : "0");
    add_entry(editor, "requires_lower_peak", criteria->requires_lower_peak ? "1" : "0");
    if (criteria->limits_latency && criteria->max_latency_s > 0)
        add_entry(editor, "max_latency_s", dc_format_double(editor->pool, criteria->max_latency_s));
    else if (criteria->limits_latency)
        add_entry(editor, "latency_budget",
                  dc_format_double(editor->pool, criteria->latency_budget));
}

decrest_status dc_split_metadata_write(dc_pool *pool, const dc_model *split_model,
                                       const decrest_split_options *options,
                                       const dc_criteria *criteria,
                                       const decrest_split_result *result,
                                       const dc_model **annotated_model, decrest_error *err)
{
    const decrest_target *target = &options->verify.target;
    dc_model_editor editor = dc_editor_create(pool, split_model);
    add_versions(&editor);
    add_barriers(&editor, result);
    add_entry(&editor, "form", decrest_barrier_form_names()[options->form]);
    add_target(&editor, target, result);
    /* Where the outputs were found to be bit-identical. */
    add_entry(&editor, "identical_on", decrest_output_check_names()[result->identical_on]);
    add_entry(&editor, "device", target->device_path ? result->device : "");
    add_criteria(&editor, criteria);
    add_variants(&editor, result, true);
    return dc_editor_build_model(&editor, annotated_model, err);
}

/* Whether `split_model` records peaks for the compilation that `context_model` describes. */
static bool has_peaks_for_target(const dc_model *split_model, const dc_model *context_model)
{
    static const char *const keys[] = {"dims", "qnn_options", "compiler"};
    dc_str socs = dc_metadata_get(split_model, "socs");
    bool is_equal =
        dc_str_equal(dc_str_consume_token(&socs, '\n'), dc_metadata_get(context_model, "socs"));
    for (size_t i = 0; i < DC_ARRAY_SIZE(keys); i++)
        is_equal &= dc_str_equal(dc_metadata_get(split_model, keys[i]),
                                 dc_metadata_get(context_model, keys[i]));
    return is_equal && dc_metadata_get(split_model, "split.peak_a").size;
}

static void copy_variant(dc_model_editor *editor, const dc_model *split_model, const char *variant)
{
    static const char *const fields[] = {"peak_a", "latency_s", "window_s", "origin"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(fields); i++) {
        const char *key = dc_editor_format(editor, "%s.%s", variant, fields[i]).data;
        add_entry(editor, key, dc_str_copy(editor->pool, dc_metadata_get(split_model, key)));
    }
}

decrest_status dc_context_metadata_write(dc_pool *pool, const dc_model *context_model,
                                         const dc_context_description *description,
                                         bool has_barriers, const dc_model **annotated_model,
                                         decrest_error *err)
{
    const dc_model *split_model = description->split_model;
    dc_model_editor editor = dc_editor_create(pool, context_model);
    add_versions(&editor);
    add_target(&editor, description->target, description->result);
    add_entry(&editor, DC_CONTEXT_SOURCE_KEY, description->source_digest);
    if (has_barriers)
        add_barriers(&editor, description->result);
    DC_TRY(dc_editor_build_model(&editor, &context_model, err));

    /* The recorded peaks may be measured, which those of a verification are not. */
    if (split_model && has_peaks_for_target(split_model, context_model)) {
        copy_variant(&editor, split_model, "fused");
        if (has_barriers)
            copy_variant(&editor, split_model, "split");
    } else {
        add_variants(&editor, description->result, has_barriers);
    }
    return dc_editor_build_model(&editor, annotated_model, err);
}

/* Reads a newline-separated value into *values, unless *values already has items. */
static decrest_status read_list(dc_pool *pool, const dc_model *split_model, const char *key,
                                decrest_strings *values, decrest_error *err)
{
    if (values->count)
        return DECREST_OK;
    dc_string_list entries = {0};
    for (dc_str remaining = dc_metadata_get(split_model, key); remaining.size;) {
        const char *entry = dc_str_copy(pool, dc_str_consume_token(&remaining, '\n'));
        DC_CHECK_ALLOC(entry && DC_PUSH(pool, entries, entry));
    }
    *values = DC_STRINGS(entries);
    return DECREST_OK;
}

decrest_status dc_split_metadata_check(dc_pool *pool, const dc_model *split_model,
                                       const dc_barriers *barriers, decrest_error *err)
{
    decrest_strings recorded_tensors = {0};
    DC_TRY(read_list(pool, split_model, "barriers", &recorded_tensors, err));
    if (recorded_tensors.count > barriers->count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: another tool has removed the barrier at \"%s\"; split the model again, "
                       "after all other conversions",
                       split_model->path, recorded_tensors.items[barriers->count]);
    return DECREST_OK;
}

decrest_status dc_split_metadata_read_target(dc_pool *pool, const dc_model *split_model,
                                             decrest_target *target, decrest_error *err)
{
    bool has_options = target->qnn_options.count > 0;
    DC_TRY(read_list(pool, split_model, "socs", &target->socs, err));
    DC_TRY(read_list(pool, split_model, "dims", &target->dims, err));
    DC_TRY(read_list(pool, split_model, "qnn_options", &target->qnn_options, err));
    for (size_t i = 0; !has_options && i < target->qnn_options.count; i++)
        if (dc_qnn_option_names_file(target->qnn_options.items[i]))
            return dc_fail(err, DECREST_BAD_ARGUMENT,
                           "%s: the metadata has the QNN option %s, which names a file; if you "
                           "trust it, pass all of the model's QNN options in %s",
                           split_model->path, target->qnn_options.items[i], DC_OPTION(qnn_options));
    return DECREST_OK;
}

/* Leaves *value unchanged if the key is absent. */
static decrest_status read_number(const dc_model *split_model, const char *key, double *value,
                                  decrest_error *err)
{
    dc_str text = dc_metadata_get(split_model, key);
    if (!text.size || (dc_parse_double(text, value) && *value >= 0))
        return DECREST_OK;
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the metadata value decrest.%s is \"%.*s\"; expected a number >= 0; split "
                   "the model again",
                   split_model->path, key, DC_STR_ARG(text));
}

decrest_status dc_split_metadata_read_criteria(const dc_model *split_model, dc_criteria *criteria,
                                               decrest_error *err)
{
    double latency_budget = -1, max_latency_s = 0;
    DC_TRY(read_number(split_model, "latency_budget", &latency_budget, err));
    DC_TRY(read_number(split_model, "max_latency_s", &max_latency_s, err));
    *criteria = (dc_criteria){
        .limits_dram = !dc_str_equal_cstr(dc_metadata_get(split_model, "limits_dram"), "0"),
        .requires_lower_peak =
            dc_str_equal_cstr(dc_metadata_get(split_model, "requires_lower_peak"), "1"),
        .limits_latency = latency_budget >= 0 || max_latency_s > 0,
        .latency_budget = latency_budget,
        .max_latency_s = max_latency_s,
    };
    return DECREST_OK;
}
