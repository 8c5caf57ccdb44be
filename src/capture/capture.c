#include "capture/capture.h"

#include "base/options.h"
#include "capture/formats.h"
#include "capture/marks.h"

#include <math.h>
#include <sched.h>

enum {
    HEAD_BYTES = 1 << 18,
    DEFAULT_BLOCK_BYTES = 1 << 18, /* a block and its parsed rows fit in one core's L2 cache */
    DEFAULT_RESIDENT_BINS = 1 << 20,
    MAX_THREADS = 8,
};

/* In the order of detection. */
static const dc_capture_format *const formats[] = {&dc_jls_format, &dc_energyrunner_format,
                                                   &dc_tegrastats_format, &dc_text_format};

static const struct {
    const char *signature, *description, *remedy;
} unsupported_formats[] = {
    {"\xd3tagfmt", "Joulescope JLS v1",
     "convert it to v2 or export it as CSV with the Joulescope software"},
    {"PK\x03\x04", "ZIP archive, such as a sigrok .sr, a .ppk2 or a workbook",
     "export it as CSV with the program that wrote it"},
    {"\xd0\xcf\x11\xe0", "workbook", "save it as CSV"},
    {"\x1f\x8b", "gzip", "decompress it, or pipe it to standard input and use - as the path"},
    {"<?xml", "XML, such as a Keysight .dlog", "export it as CSV"},
};

static decrest_status check_options(const decrest_capture_options *options, decrest_error *err)
{
    DC_TRY(dc_check_non_negative(DC_OPTION(rate_hz), options->rate_hz, "Hz", err));
    DC_TRY(dc_check_non_negative(DC_OPTION(shunt_ohm), options->shunt_ohm, "ohm", err));
    DC_TRY(dc_check_non_negative(DC_OPTION(from_s), options->from_s, "s", err));
    DC_TRY(dc_check_non_negative(DC_OPTION(to_s), options->to_s, "s", err));
    DC_REQUIRE(options->to_s == 0 || options->to_s > options->from_s,
               "%s is %g s; expected a time after %s, which is %g s", DC_OPTION(to_s),
               options->to_s, DC_OPTION(from_s), options->from_s);
    return DECREST_OK;
}

static decrest_status read_head(dc_capture_reader *reader, decrest_error *err)
{
    size_t size = dc_random_access_file_clamp_size(reader->file, 0, HEAD_BYTES);
    char *head;
    DC_CHECK_ALLOC(head = DC_NEW(reader->scratch_pool, char, size));
    reader->head = (dc_str){head, size};
    return dc_random_access_file_read(reader->file, 0, size, head, err);
}

/* Sets reader->file, ->path and ->head. UTF-16 is converted to UTF-8. */
static decrest_status open_file(dc_capture_reader *reader, const char *path, decrest_error *err)
{
    DC_TRY(dc_random_access_file_open(reader->scratch_pool, path, reader->observer, &reader->file,
                                      err));
    DC_CHECK_ALLOC(reader->path = dc_format(reader->result_pool, "%s", reader->file->path));
    DC_TRY(read_head(reader, err));
    if (!dc_str_has_prefix(reader->head, "\xff\xfe") &&
        !dc_str_has_prefix(reader->head, "\xfe\xff"))
        return DECREST_OK;
    DC_TRY(dc_random_access_file_decode_utf16(reader->scratch_pool, reader->observer, &reader->file,
                                              err));
    return read_head(reader, err);
}

static decrest_status detect_format(const dc_capture_reader *reader,
                                    const dc_capture_format **format, decrest_error *err)
{
    if (reader->head.size == 0)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: the file is empty; record or export it again",
                       reader->path);
    for (size_t i = 0; i < DC_ARRAY_SIZE(unsupported_formats); i++)
        if (dc_str_has_prefix(reader->head, unsupported_formats[i].signature))
            return dc_fail(err, DECREST_BAD_INPUT, "%s: unsupported format (%s); %s", reader->path,
                           unsupported_formats[i].description, unsupported_formats[i].remedy);
    for (size_t i = 0; i < DC_ARRAY_SIZE(formats); i++)
        if (formats[i]->has_signature(reader->head)) {
            *format = formats[i];
            return DECREST_OK;
        }
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: unknown format; expected Joulescope JLS, EnergyRunner or UTF-8 text; "
                   "export it as CSV with the program that wrote it",
                   reader->path);
}

/* Reads all samples into a new *reader, a copy of `initial_reader`. Discards any earlier pass. */
static decrest_status read_samples(const dc_capture_reader *initial_reader,
                                   const dc_value_range valid_ranges[DC_CHANNEL_COUNT],
                                   dc_capture_reader *reader, decrest_error *err)
{
    const dc_capture_format *format;
    DC_TRY(detect_format(initial_reader, &format, err));
    dc_capture *capture = initial_reader->capture;
    if (capture->resampler) {
        dc_pool_free(capture->resampler->pool);
        dc_pool_free(reader->scratch_pool);
    }
    *reader = *initial_reader;
    *capture = (dc_capture){.path = reader->path};
    dc_pool *pool;
    DC_CHECK_ALLOC(reader->scratch_pool = dc_pool_new(initial_reader->scratch_pool));
    DC_CHECK_ALLOC(pool = dc_pool_new(reader->result_pool));
    DC_CHECK_ALLOC(capture->resampler = DC_NEW(pool, dc_resampler, 1));
    *capture->resampler = (dc_resampler){
        .pool = pool,
        .path = reader->path,
        .max_resident_bins = reader->tuning.max_resident_bins,
        .channels = {{.valid_range = valid_ranges[0]}, {.valid_range = valid_ranges[1]}},
    };
    DC_TRY(format->read(reader, err));
    return dc_capture_reader_finish(reader, err);
}

/* Reads the file again to find the outliers if the extrema in *reader are suspicious, and a third
 * time to exclude them. */
static decrest_status exclude_outliers(dc_capture_reader initial_reader,
                                       dc_value_range valid_ranges[DC_CHANNEL_COUNT],
                                       dc_capture_reader *reader, decrest_error *err)
{
    dc_outlier_detector detectors[DC_CHANNEL_COUNT];
    dc_capture_reader scanning_reader = initial_reader;
    const dc_quantity quantities[] = {reader->quantity, DC_VOLTS};
    double outliers_si[DC_CHANNEL_COUNT] = {0};
    for (size_t i = 0; i < DC_CHANNEL_COUNT; i++)
        if (dc_outlier_detector_init(&detectors[i], &reader->capture->resampler->channels[i],
                                     quantities[i]))
            scanning_reader.outlier_detectors[i] = &detectors[i];
    if (!scanning_reader.outlier_detectors[0] && !scanning_reader.outlier_detectors[1])
        return DECREST_OK;
    DC_TRY(read_samples(&scanning_reader, valid_ranges, reader, err));

    for (size_t i = 0; i < DC_CHANNEL_COUNT; i++) {
        const dc_resampler_channel *channel = &reader->capture->resampler->channels[i];
        if (!scanning_reader.outlier_detectors[i])
            continue;
        valid_ranges[i] = dc_outlier_detector_get_valid_range(&detectors[i]);
        if (channel->max.value >= valid_ranges[i].high)
            outliers_si[i] = channel->max.value * channel->scale;
        else if (channel->min.value <= valid_ranges[i].low)
            outliers_si[i] = channel->min.value * channel->scale;
    }
    if (outliers_si[0] != 0 || outliers_si[1] != 0)
        DC_TRY(read_samples(&initial_reader, valid_ranges, reader, err));
    for (size_t i = 0; i < DC_CHANNEL_COUNT; i++)
        if (outliers_si[i] != 0)
            DC_WARN(&reader->warnings,
                    "Corrupt samples far outside the range of the others, such as %g %s, are "
                    "treated as missing.",
                    outliers_si[i], dc_quantity_get_symbol(quantities[i]));
    return DECREST_OK;
}

static decrest_status read_capture(dc_capture_reader *initial_reader, const char *path,
                                   decrest_error *err)
{
    DC_TRY(open_file(initial_reader, path, err));
    initial_reader->tuning.block_bytes = dc_random_access_file_clamp_size(
        initial_reader->file, 0, initial_reader->tuning.block_bytes);
    dc_capture_reader reader = {0};
    dc_value_range valid_ranges[] = {DC_FULL_VALUE_RANGE, DC_FULL_VALUE_RANGE};
    decrest_status status = read_samples(initial_reader, valid_ranges, &reader, err);
    if (status == DECREST_OK)
        status = exclude_outliers(*initial_reader, valid_ranges, &reader, err);
    if (status == DECREST_OK)
        status = dc_capture_reader_resolve_marks(&reader, err);
    initial_reader->capture->raw.notes = DC_STRINGS(reader.warnings.messages);
    dc_pool_free(reader.scratch_pool); /* joins the threads, which refer to `reader` */
    return status;
}

static size_t get_default_thread_count(void)
{
    cpu_set_t cores;
    size_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    return count < MAX_THREADS ? count : MAX_THREADS;
}

decrest_status dc_capture_open_tuned(dc_pool *pool, const char *path,
                                     const decrest_capture_options *options, double max_bin_width_s,
                                     const decrest_observer *observer, dc_capture_tuning tuning,
                                     dc_capture *capture, decrest_error *err)
{
    *capture = (dc_capture){0};
    DC_TRY(check_options(options, err));
    if (!tuning.block_bytes)
        tuning.block_bytes = DEFAULT_BLOCK_BYTES;
    if (!tuning.thread_count)
        tuning.thread_count = get_default_thread_count();
    if (!tuning.max_resident_bins)
        tuning.max_resident_bins = DEFAULT_RESIDENT_BINS;

    dc_capture_reader reader = {
        .result_pool = pool,
        .options = options,
        .observer = observer,
        .max_bin_width_s = max_bin_width_s,
        .tuning = tuning,
        .capture = capture,
        .warnings = {.pool = pool},
        .marks_path = options->marks_path,
    };
    DC_CHECK_ALLOC(reader.scratch_pool = dc_pool_new(pool));
    decrest_status status = read_capture(&reader, path, err);
    dc_pool_free(reader.scratch_pool);
    return status;
}

decrest_status dc_capture_open(dc_pool *pool, const char *path,
                               const decrest_capture_options *options, double max_bin_width_s,
                               const decrest_observer *observer, dc_capture *capture,
                               decrest_error *err)
{
    return dc_capture_open_tuned(pool, path, options, max_bin_width_s, observer,
                                 (dc_capture_tuning){0}, capture, err);
}

decrest_status dc_capture_read_bins(const dc_capture *capture, dc_channel channel,
                                    int64_t first_bin, size_t count, float *values,
                                    decrest_error *err)
{
    return dc_resampler_read_bins(capture->resampler, channel, first_bin, count, values, err);
}
