#include "timing/timing.h"

#include "base/options.h"
#include "base/text.h"
#include "table/unit.h"
#include "timing/formats.h"
#include "timing/runs.h"

enum { HEAD_BYTES = 1 << 20 };

typedef struct {
    const char *name;
    bool is_json;
    const char *signature; /* a substring of the first HEAD_BYTES, or NULL to match any file */
    decrest_status (*read)(dc_timing_reader *reader); /* NULL if the format is unsupported */
    const char *unsupported_message;
} timing_format;

/* In the order of detection. QNN is Qualcomm's NPU SDK, and HTP is its NPU. An optrace is QNN's
 * per-op trace, and QHAS (QNN HTP Analysis Summary) is the report that accompanies it. */
static const timing_format formats[] = {
    {"QHAS summary", true, "\"QHAS\"",
     .unsupported_message = "a QHAS summary does not record the order of the ops; use the "
                            "chrometrace.json that qnn-profile-viewer wrote with it, or the QNN "
                            "provider's CSV"},
    {"HTP optrace", true, "\"QNN Op Name\"", dc_read_optrace},
    {"AI Hub profile", true, "\"execution_detail\"", dc_read_ai_hub_profile},
    {"ONNX Runtime profile", true, "\"session_initialization\"", dc_read_ort_profile},
    {"ONNX Runtime profile", true, "_kernel_time\"", dc_read_ort_profile},
    {"Chrome trace", true, NULL, dc_read_chrome_trace},
    {"trace with a preamble", false, "\"ph\"",
     .unsupported_message = "a trace must start with its JSON; remove the text before it"},
    {"AI Hub profile with a preamble", false, "\"execution_detail\"",
     .unsupported_message = "a profile must start with its JSON; remove the text before it"},
    {"TFLite benchmark", false, "= Run Order =",
     .unsupported_message = "TFLite benchmark output is not supported; save the names and averages "
                            "of its Run Order table as CSV with the header \"name,duration (ms)\""},
    {"QNN profile viewer CSV", false, "NETRUN", dc_read_qnn_csv},
    {"QNN provider CSV", false, "SUB-EVENT", dc_read_qnn_csv},
    {"QNN provider CSV", false, "Event Identifier", dc_read_qnn_csv},
    {"QNN profile viewer text", false, "Execute Stat", dc_read_qnn_text},
    {"QNN profile viewer text", false, "Input Log File Location:", dc_read_qnn_text},
    {"layer table", false, NULL, dc_read_layer_table},
};

static const timing_format *detect_format(dc_str text)
{
    dc_str head = dc_str_trim((dc_str){text.data, text.size < HEAD_BYTES ? text.size : HEAD_BYTES});
    /* "[" alone does not imply JSON, because a title or a column header may start with it. */
    dc_str content = dc_str_trim(dc_str_skip(head, dc_str_has_prefix(head, "[")));
    bool is_json = dc_str_has_prefix(content, "{") || dc_str_equal_cstr(content, "]");
    const timing_format *format = formats;
    while (format->is_json != is_json ||
           (format->signature && !dc_str_contains(head, format->signature)))
        format++;
    return format;
}

static decrest_status read_file(dc_timing_reader *reader, const char *time_unit)
{
    decrest_error *err = reader->err;
    if (time_unit) {
        dc_physical_unit unit = dc_parse_unit(dc_str_from_cstr(time_unit));
        DC_REQUIRE(unit.quantity == DC_SECONDS,
                   "%s is \"%s\"; expected a unit of time: s, ms, us or ns", DC_OPTION(layers_unit),
                   time_unit);
        reader->default_unit_s = unit.scale;
    }
    DC_TRY(
        dc_text_read(reader->scratch_pool, reader->path, DC_MAX_TIMINGS_BYTES, &reader->text, err));
    const timing_format *format = detect_format(reader->text);
    if (!format->read)
        return dc_timing_reader_fail(reader, "%s", format->unsupported_message);
    reader->timings->format = format->name;
    DC_TRY(format->read(reader));
    if (time_unit && !reader->is_default_unit_used)
        DC_WARN(&reader->warnings, "The file specifies its own unit, so %s is ignored.",
                DC_OPTION(layers_unit));
    return dc_build_timed_runs(reader);
}

decrest_status dc_timings_read(dc_pool *pool, const char *path, const char *time_unit,
                               dc_timings *timings, decrest_error *err)
{
    *timings = (dc_timings){.kind = DC_TIMING_ABSOLUTE, .has_seconds = true};
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(timings->path = dc_format(pool, "%s", path));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    dc_timing_reader reader = {
        .result_pool = pool,
        .scratch_pool = scratch_pool,
        .err = err,
        .path = path,
        .timings = timings,
        .warnings.pool = pool,
        .name_ids.pool = scratch_pool,
    };
    decrest_status status = read_file(&reader, time_unit);
    timings->warnings = reader.warnings.messages;
    dc_pool_free(scratch_pool);
    return status;
}
