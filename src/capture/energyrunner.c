/* Reads the recordings of EnergyRunner, MLPerf Tiny's energy benchmark tool: the byte 0xf1, the
 * sample rate in Hz, and then the energy of each sample. All numbers are little-endian float32. */
#include "capture/formats.h"

#include "base/file.h"
#include "base/options.h"

enum { HEADER_BYTES = 5, BATCH_SAMPLES = 1 << 16 };

static double parse_rate(dc_str head)
{
    float rate_hz;
    memcpy(&rate_hz, head.data + 1, sizeof rate_hz);
    return rate_hz;
}

static bool has_signature(dc_str head)
{
    return head.size >= HEADER_BYTES && dc_str_has_prefix(head, "\xf1") && parse_rate(head) >= 1 &&
           parse_rate(head) <= 1e7;
}

/* A marks file lists the start and end times of the inferences. The default for NAME-energy.bin is
 * NAME-timestamps.json, in the same directory. */
static decrest_status find_marks_file(dc_capture_reader *reader, decrest_error *err)
{
    const char *suffix = strstr(dc_path_get_basename(reader->path), "energy.bin"), *path;
    if (reader->marks_path || !suffix)
        return DECREST_OK;
    DC_CHECK_ALLOC(path = dc_format(reader->scratch_pool, "%.*stimestamps.json",
                                    (int)(suffix - reader->path), reader->path));
    if (dc_path_exists(path)) {
        reader->marks_path = path;
        DC_WARN(&reader->warnings, "The marks are read from %s.", path);
    }
    return DECREST_OK;
}

static decrest_status read_samples(dc_capture_reader *reader, double period_s, decrest_error *err)
{
    char *bytes;
    DC_CHECK_ALLOC(bytes = DC_NEW(reader->scratch_pool, char,
                                  DC_READ_ALIGNMENT + BATCH_SAMPLES * sizeof(float)));
    bytes = dc_align_read_buffer(bytes, HEADER_BYTES);
    for (uint64_t first_index = 0; !reader->is_past_range; first_index += BATCH_SAMPLES) {
        uint64_t offset = HEADER_BYTES + first_index * sizeof(float);
        size_t size =
            dc_random_access_file_clamp_size(reader->file, offset, BATCH_SAMPLES * sizeof(float));
        if (size == 0)
            break;
        if (size % sizeof(float))
            DC_WARN(&reader->warnings, "The last sample is truncated, and is skipped.");
        DC_TRY(dc_check_cancelled(reader->observer, err));
        DC_TRY(dc_random_access_file_read(reader->file, offset, size, bytes, err));
        dc_sample_block block = {.first_index = (double)first_index,
                                 .period_s = period_s,
                                 .count = size / sizeof(float)};
        DC_TRY(dc_capture_reader_add_binary_samples(reader, DC_CHANNEL_SIGNAL, block, bytes,
                                                    sizeof(float), err));
    }
    return DECREST_OK;
}

static decrest_status read_energyrunner(dc_capture_reader *reader, decrest_error *err)
{
    const decrest_capture_options *options = reader->options;
    reader->capture->raw =
        (decrest_capture){.format = "MLPerf EnergyRunner", .column = "energy", .holds_means = true};
    DC_REQUIRE(
        !options->voltage_column &&
            (!options->column || dc_name_is_one_of(dc_str_from_cstr(options->column), "energy 1")),
        "%s: an EnergyRunner file contains only energy; omit %s and %s", reader->path,
        DC_OPTION(column), DC_OPTION(voltage_column));
    double rate_hz = options->rate_hz > 0 ? options->rate_hz : parse_rate(reader->head);
    dc_physical_unit unit = DC_UNIT(DC_JOULES, 1e-6);
    DC_TRY(dc_capture_reader_override_unit(reader, DC_OPTION(unit), options->unit, &unit, err));
    if (dc_get_rate_quantity(unit.quantity))
        unit = DC_UNIT(dc_get_rate_quantity(unit.quantity), unit.scale * rate_hz);
    if (!options->unit)
        DC_WARN(&reader->warnings,
                "The values are assumed to be microjoules, as in MLPerf's published results; set "
                "%s to J for joules.",
                DC_OPTION(unit));
    DC_TRY(find_marks_file(reader, err));
    DC_TRY(dc_capture_reader_begin(reader, unit, 0, dc_make_uniform_timing(1 / rate_hz), err));
    return read_samples(reader, 1 / rate_hz, err);
}

const dc_capture_format dc_energyrunner_format = {has_signature, read_energyrunner};
