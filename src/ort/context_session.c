#include "ort/context_session.h"

#include "base/options.h"
#include "ort/option_list.h"

bool dc_unit_accepts_context(const dc_unit *unit, const dc_context_model *context)
{
    /* A plugin's provider is named after its unit, so its name cannot be compared. */
    bool is_plugin = unit->session_options.device && !unit->compiles_context && !unit->is_webgpu;
    return is_plugin || (unit->compiles_context && context->is_for_qnn);
}

/* The emulator loads some contexts that its SoC would reject. A device has no soc_model option by
 * default, and QNN checks the binary against the hardware. */
static decrest_status check_soc(const dc_context_model *context, const dc_unit *unit,
                                decrest_error *err)
{
    const char *soc_model =
        dc_option_list_find(unit->session_options.provider_options, dc_str_from_cstr("soc_model"));
    dc_str remaining = context->soc_models, listed = {0};
    if (!soc_model || strcmp(soc_model, "0") == 0 || !remaining.size)
        return DECREST_OK;
    while (remaining.size)
        if (dc_str_equal_cstr(listed = dc_str_consume_token(&remaining, ','), soc_model))
            return DECREST_OK;
    return dc_fail(err, DECREST_REFUSED,
                   "%s: it was compiled for another SoC: soc_model %.*s, but %s has soc_model %s; "
                   "compile it for this SoC, set %s to its source model, or on the emulator set %s "
                   "to %s.soc_model=%.*s",
                   context->model->path, DC_STR_ARG(context->soc_models), unit->name, soc_model,
                   DC_OPTION(fallback_path), DC_OPTION(unit_options), unit->name,
                   DC_STR_ARG(listed));
}

static dc_str replace_empty(dc_str text)
{
    return text.size ? text : dc_str_from_cstr("unknown");
}

decrest_status dc_session_open_context(dc_pool *pool, const dc_ort *ort,
                                       const dc_context_model *context, const dc_model *model,
                                       const dc_unit *unit, const dc_session **session,
                                       decrest_error *err)
{
    dc_session_options options = unit->session_options;
    DC_TRY(dc_context_model_check_files(pool, context, err));
    DC_TRY(check_soc(context, unit, err));
    if (context->absolute_path)
        DC_CHECK_ALLOC(
            dc_option_list_set(pool, &options.config,
                               dc_format(pool, "ep.context_file_path=%s", context->absolute_path)));
    decrest_status status = dc_session_open_model(pool, ort, model, &options, session, err);
    if (status == DECREST_OK)
        return dc_context_model_check_files(pool, context, err);
    if (status == DECREST_NO_MEMORY || status == DECREST_CANCELLED)
        return status;
    return dc_fail(
        err, DECREST_REFUSED,
        "%s: %s cannot load this context model, which may be for another SoC or compiler "
        "(soc_model %.*s, compiler %.*s), or truncated; copy it again, compile it for this device, "
        "or set %s to its source model. The provider's error: %s",
        model->path, unit->name, DC_STR_ARG(replace_empty(context->soc_models)),
        DC_STR_ARG(replace_empty(context->compiler_version)), DC_OPTION(fallback_path),
        err->message);
}
