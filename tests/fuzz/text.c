/* Fuzzes the readers of power recordings in CSV, tegrastats logs and MLPerf's EnergyRunner format,
 * and the analysis of the samples. */
#include "analysis.h"

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    /* Indexed by the file size. The second half has the default options. */
    static const decrest_trace_options option_sets[16] = {
        {.capture = {.unit = "mA", .rate_hz = 1000}},
        {.capture = {.time_unit = "ms", .unit = "A"}, .has_idle = true, .idle = 0.1},
        {.capture = {.shunt_ohm = 0.1, .keeps_outline = true}},
        {.capture = {.from_s = 0.002, .to_s = 0.15, .keeps_outline = true}},
        {.capture = {.column = "2", .voltage_column = "3"}},
        {.capture = {.marker = "d1"}, .window_s = 1e-3},
        {.capture = {.column = "@1"}},
        {.period_s = 0.02, .supply_v = 3.8},
    };
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    size_t options_index = file->bytes.size % DC_ARRAY_SIZE(option_sets);
    return analyse_capture(pool, path, &option_sets[options_index], NULL, err);
}
