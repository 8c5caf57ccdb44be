#include "htp/qnn_options.h"

#include "base/options.h"
#include "ort/option_keys.h"

enum { MAX_SUGGESTION_DISTANCE = 3 };

static decrest_status check_supported(const char *option, dc_str key, dc_str value,
                                      decrest_error *err)
{
    const char *name = DC_OPTION(qnn_options);
    bool is_enabled = !dc_str_equal_cstr(value, "0");
    DC_REQUIRE(key.size && value.size, "%s %s: expected KEY=VALUE", name, option);
    DC_REQUIRE(!dc_str_equal_cstr(key, "soc_model"), "%s %s: decrest sets this key; use %s instead",
               name, option, DC_OPTION(socs));
    DC_REQUIRE(!dc_str_is_one_of(key, "backend_path backend_type"),
               "%s %s: the backend is always the HTP; select its library with %s", name, option,
               DC_OPTION(qnn_library));
    DC_REQUIRE(!dc_str_has_prefix(key, "profiling_"),
               "%s %s: decrest configures profiling to read the schedule; omit this option", name,
               option);
    DC_REQUIRE(!(dc_str_equal_cstr(key, "htp_arch") && dc_str_contains(value, ",")),
               "%s %s: decrest compiles for each SoC separately; list the SoCs in %s instead", name,
               option, DC_OPTION(socs));
    DC_REQUIRE(
        !dc_str_equal_cstr(key, "qnn_saver_path") &&
            !(dc_str_equal_cstr(key, "dump_qnn_ir_dlc") && is_enabled),
        "%s %s: this option replaces the HTP compiler with a backend that writes no schedule; "
        "omit it",
        name, option);
    DC_REQUIRE(!(dc_str_equal_cstr(key, "enable_htp_graph_splitting") && is_enabled),
               "%s %s: with this option the compiler writes no readable schedule; omit it here and "
               "in the application",
               name, option);
    DC_REQUIRE(!(dc_str_equal_cstr(key, "enable_htp_prepare_only") && is_enabled),
               "%s %s: with this option the emulator cannot run the model; omit it, and use %s",
               name, option, DC_OPTION(context_path));
    return DECREST_OK;
}

decrest_status dc_qnn_option_check(dc_pool *pool, const char *option, dc_string_list *warnings,
                                   decrest_error *err)
{
    dc_str value = dc_str_from_cstr(option);
    dc_str key = dc_str_consume_token(&value, '=');
    DC_TRY(check_supported(option, key, value, err));
    if (dc_option_key_is_known(key, dc_qnn_option_keys))
        return DECREST_OK;

    dc_str nearest_key = dc_option_key_find_nearest(key, dc_qnn_option_keys);
    const char *remedy = "check the spelling", *warning;
    if (dc_option_key_compute_distance(key, nearest_key) <= MAX_SUGGESTION_DISTANCE)
        DC_CHECK_ALLOC(remedy = dc_format(pool, "did you mean %.*s?", DC_STR_ARG(nearest_key)));
    DC_CHECK_ALLOC(warning = dc_format(pool,
                                       "%s %.*s is not a known key, and the provider ignores "
                                       "unknown keys; %s",
                                       DC_OPTION(qnn_options), DC_STR_ARG(key), remedy));
    DC_CHECK_ALLOC(DC_PUSH(pool, *warnings, warning));
    return DECREST_OK;
}
