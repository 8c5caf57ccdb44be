/* Tests the reading of captures (instruments' recordings of current or power) from CSV: resampling
 * into time bins, digital inputs (pins), the row parsers and parallel parsing. The marker is the
 * pin that is high during each inference, and marks are the inferences' start and end times. */
#include "capture/capture.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>

#define assert_close(actual, expected) assert_near(actual, expected, 1e-6)
#define APPEND_FORMAT(text, ...)                                                                   \
    dc_buffer_append(text, dc_str_from_cstr(dc_format((text)->pool, __VA_ARGS__)))

/* Exact equality, in which NAN equals NAN. */
#define assert_same_value(actual, expected) check_same_value(actual, expected, __FILE__, __LINE__)

static const double max_bin_width_s = 10e-6;

static uint32_t draw_random_below(fixture *f, uint32_t limit)
{
    return dc_random_below(&f->random, limit);
}

static void check_same_value(double actual, double expected, const char *file, int line)
{
    if (isnan(expected) ? !isnan(actual) : actual != expected)
        fail_at(file, line, "expected %.17g, got %.17g", expected, actual);
}

/* Compares the numeric fields bit for bit. */
static void check_same_statistics(const decrest_capture *actual, const decrest_capture *expected)
{
    assert_memory_equal(&actual->samples, &expected->samples,
                        offsetof(decrest_capture, holds_means) -
                            offsetof(decrest_capture, samples));
}

static decrest_status try_open_capture(fixture *f, dc_str text, decrest_capture_options options,
                                       dc_capture_tuning tuning, dc_capture *capture)
{
    return dc_capture_open_tuned(f->pool, write_test_file(f, "c.csv", text), &options,
                                 max_bin_width_s, NULL, tuning, capture, &f->err);
}

static dc_capture open_capture(fixture *f, dc_str text, decrest_capture_options options)
{
    dc_capture capture;
    assert_ok(f, try_open_capture(f, text, options, (dc_capture_tuning){0}, &capture));
    return capture;
}

static dc_capture open_with_defaults(fixture *f, dc_str text)
{
    return open_capture(f, text, (decrest_capture_options){0});
}

static double read_bin(fixture *f, const dc_capture *capture, dc_channel channel, double time_s)
{
    float value;
    int64_t bin_index = (int64_t)floor(time_s / capture->bin_width_s + 1e-6);
    assert_ok(f, dc_capture_read_bins(capture, channel, bin_index, 1, &value, &f->err));
    return value;
}

/* Includes one out-of-range bin at each end. */
static dc_str read_all_bins(fixture *f, const dc_capture *capture, dc_channel channel)
{
    size_t count = capture->bin_count + 2;
    float *values = DC_NEW(f->pool, float, count);
    assert_ok(f, dc_capture_read_bins(capture, channel, -1, count, values, &f->err));
    assert_same_value(values[0], NAN);
    assert_same_value(values[count - 1], NAN);
    return (dc_str){(const char *)values, count * sizeof *values};
}

static void test_samples_are_averaged_into_bins(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "time (s),current (mA),voltage (mV)\n");
    for (int i = 0; i < 25; i++)
        APPEND_FORMAT(&text, "1700000000.%06d,%d,%d\n", i, -1000 * i, 4000 - i);
    dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
    assert_close(capture.raw.rate_hz, 1e6);
    assert_close(capture.raw.start_s, 1700000000);
    assert_close(capture.raw.peak, 24);
    assert_close(capture.raw.peak_at_s * 1e6, 24);
    assert_int_equal(capture.bin_count, 3);
    assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 0), 4.5);
    assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 10e-6), 14.5);
    assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 20e-6), 22);
    assert_close(read_bin(f, &capture, DC_CHANNEL_VOLTAGE, 10e-6), 3.9855);
}

static void test_missing_samples_and_gaps_are_nan(void **state)
{
    fixture *f = *state;
    dc_capture capture =
        open_with_defaults(f, BYTES("t (s),I (A)\n0,1\n1,nan\n2,3\n3,9.9e37\n7,5\n8,7\n"));
    const double expected[] = {1, NAN, 3, NAN, NAN, NAN, NAN, 5, 7};
    assert_int_equal(capture.bin_count, DC_ARRAY_SIZE(expected));
    for (size_t i = 0; i < DC_ARRAY_SIZE(expected); i++) {
        double actual = read_bin(f, &capture, DC_CHANNEL_SIGNAL, (double)i);
        assert_same_value(actual, expected[i]);
    }
    assert_int_equal(capture.raw.missing, 2);
    assert_close(capture.raw.mean, 4);
    assert_close(capture.raw.rate_hz, 1);
    assert_close(capture.raw.duration_s, 9);
}

static void test_nonuniform_samples_preserve_edge_times(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        dc_buffer text = {.pool = f->pool};
        double times_s[200] = {0};
        APPEND_FORMAT(&text, "time (s),power (W)\n0,0\n");
        for (size_t i = 1; i < DC_ARRAY_SIZE(times_s); i++) {
            times_s[i] = times_s[i - 1] + 0.012 + 0.016 * dc_random_uniform(&f->random);
            APPEND_FORMAT(&text, "%.6f,%zu\n", times_s[i], i);
        }
        dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
        for (size_t i = 1; i < DC_ARRAY_SIZE(times_s); i++) {
            assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, times_s[i] - 0.003),
                         (double)i - 1);
            assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, times_s[i] + 0.003), (double)i);
        }
    }
}

static void test_duplicate_timestamps_are_interpolated(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "time (ms),current (A)\n");
    for (int i = 0; i < 6000; i++)
        APPEND_FORMAT(&text, "%d,%d\n", i / 5 + (i < 3000 ? 0 : 100), i);
    dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
    assert_near(capture.raw.rate_hz, 5000, 1e-3);
    for (int i = 0; i < 6000; i += 7)
        assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, i * 2e-4 + (i < 3000 ? 0 : 0.1)), i);
    assert_same_value(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 0.65), NAN);
}

static void test_pulses_and_marks_are_relative_to_selected_range(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "Timestamp(ms),Current(uA),D0-D7\n");
    for (int i = 0; i < 100; i++)
        APPEND_FORMAT(&text, "%d,%d,1%d0%dXX--\n", i, i, i / 10 % 2, i >= 50);
    dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
    assert_null(capture.marker);
    assert_string_equal(capture.raw.notes.items[0],
                        "Several pins change (D1, D3); select one with options.marker.");

    decrest_capture_options options = {.marker = "d1", .from_s = 0.015, .to_s = 0.075};
    options.marks_path = write_test_file(f, "marks.json", BYTES("[0.05, 0.02]"));
    capture = open_capture(f, dc_buffer_get_str(&text), options);
    assert_int_equal(capture.raw.samples, 60);
    assert_close(capture.raw.start_s, 0.015);
    assert_close(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 0) * 1e6, 15);
    assert_string_equal(capture.marker, "D1");
    const dc_interval pulses[] = {{0, 0.005}, {0.015, 0.025}, {0.035, 0.045}, {0.055, 0.06}};
    assert_int_equal(capture.pulses.count, DC_ARRAY_SIZE(pulses));
    for (size_t i = 0; i < DC_ARRAY_SIZE(pulses); i++) {
        assert_close(capture.pulses.items[i].start_s, pulses[i].start_s);
        assert_close(capture.pulses.items[i].end_s, pulses[i].end_s);
    }
    assert_close(capture.marks_s.items[0], 0.005);
    assert_close(capture.marks_s.items[1], 0.035);
}

static void test_pin_threshold_is_inclusive(void **state)
{
    fixture *f = *state;
    dc_capture capture =
        open_capture(f, BYTES("t (s),I (A),d1 (uV)\n0,1,499999\n1,1,500000\n2,1,0\n"),
                     (decrest_capture_options){.marker = "d1"});
    assert_int_equal(capture.pulses.count, 1);
    assert_close(capture.pulses.items[0].start_s, 1);
}

static const char *generate_number(fixture *f)
{
    double number = dc_random_uniform(&f->random) * pow(10, draw_random_below(f, 16) - 10.0);
    int digits = 1 + (int)draw_random_below(f, 20);
    switch (draw_random_below(f, 3)) {
    case 0: return dc_format(f->pool, "%.*e", digits, number);
    case 1: return dc_format(f->pool, "%.*g", digits, number);
    default: return dc_format(f->pool, "%+.*f", digits + 4, number);
    }
}

static void test_numbers_match_strtod(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 400)) {
        const char *number = generate_number(f), *text = dc_format(f->pool, "I (A)\n%s\n", number);
        dc_capture capture =
            open_capture(f, dc_str_from_cstr(text), (decrest_capture_options){.rate_hz = 1});
        double expected = strtod(number, NULL), tolerance = strlen(number) <= 15 ? 0 : 5e-16;
        if (fabs(capture.raw.peak - expected) > tolerance * expected)
            fail_msg("%s was read as %.17g", number, capture.raw.peak);
    }
}

/* Generates 1500 rows with random number formats, gaps, comments, quoted cells and missing values,
 * so that both the fast and the general parser are used. */
static dc_str generate_irregular_csv(fixture *f)
{
    const char *line_ending = (const char *[]){"\n", "\r\n", "\r"}[draw_random_below(f, 3)];
    uint32_t rows_per_timestamp = 1 + draw_random_below(f, 2) * 3;
    uint32_t step_us = 1 + draw_random_below(f, 30);
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "time (us),note,current (A),voltage (V),marker%s", line_ending);
    for (uint32_t i = 0, skipped_steps = 0; i < 1500; i++) {
        uint32_t row_kind = i < 5 ? 99 : draw_random_below(f, 100);
        skipped_steps += row_kind == 0 ? 500 : 0;
        if (row_kind == 1)
            APPEND_FORMAT(&text, "%s# pause%s", line_ending, line_ending);
        APPEND_FORMAT(&text, "%u,%s,%s,%s,%u%s",
                      (i / rows_per_timestamp * rows_per_timestamp + skipped_steps) * step_us,
                      row_kind == 2 ? "\"a,b\"" : "x", row_kind == 3 ? "nan" : generate_number(f),
                      generate_number(f), i / 37 % 2, line_ending);
    }
    return dc_buffer_get_str(&text);
}

static void test_tuning_does_not_affect_results(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 40)) {
        dc_str text = generate_irregular_csv(f);
        decrest_capture_options options = {.from_s = f->seed % 2 ? 300e-6 : 0};
        dc_capture default_capture = open_capture(f, text, options), tuned_capture;
        dc_capture_tuning tuning = {0};
        tuning.block_bytes = 1 + draw_random_below(f, 300);
        tuning.thread_count = 1 + draw_random_below(f, 5);
        tuning.max_resident_bins = 1 + draw_random_below(f, 200);
        assert_ok(f, try_open_capture(f, text, options, tuning, &tuned_capture));
        if (options.from_s == 0)
            assert_int_equal(default_capture.raw.samples, 1500);
        check_same_statistics(&tuned_capture.raw, &default_capture.raw);
        assert_bytes(read_all_bins(f, &tuned_capture, DC_CHANNEL_SIGNAL),
                     read_all_bins(f, &default_capture, DC_CHANNEL_SIGNAL));
        assert_bytes(read_all_bins(f, &tuned_capture, DC_CHANNEL_VOLTAGE),
                     read_all_bins(f, &default_capture, DC_CHANNEL_VOLTAGE));
        assert_greater_than(default_capture.pulses.count, 10);
        assert_int_equal(tuned_capture.pulses.count, default_capture.pulses.count);
        assert_memory_equal(tuned_capture.pulses.items, default_capture.pulses.items,
                            default_capture.pulses.count * sizeof(dc_interval));
    }
}

/* Formats `time_s` in one of five notations. At 0.5 s the digits carry or the sign changes, and a
 * date passes the end of a leap day. */
static const char *format_timestamp(fixture *f, uint32_t style, double time_s)
{
    bool is_next_day = time_s >= 0.5;
    switch (style) {
    case 0: return dc_format(f->pool, "%.5f", time_s + 9.5);
    case 1: return dc_format(f->pool, "%.6e", time_s - 0.5);
    case 2:
        return dc_format(f->pool, "%.0f.%09.0f", 1699999999.0 + is_next_day,
                         (time_s + 0.5 - is_next_day) * 1e9);
    default:
        return dc_format(f->pool, "2024-%s:%09.6f%s", is_next_day ? "03-01T00:00" : "02-29T23:59",
                         is_next_day ? time_s - 0.5 : time_s + 59.5, style == 3 ? "" : "+01:00");
    }
}

/* Generates 512 rows, with long sequences of equal width. */
static dc_str generate_fixed_width_csv(fixture *f)
{
    uint32_t style = draw_random_below(f, 5), unused_count = draw_random_below(f, 12);
    int precision = (int)draw_random_below(f, 16);
    const char *quote = draw_random_below(f, 3) ? "" : "\"",
               *unit = draw_random_below(f, 3) ? "" : " mA";
    bool is_scientific = draw_random_below(f, 2);
    double level = pow(10, draw_random_below(f, 8) - 2.0) * (draw_random_below(f, 2) ? 1 : -1);
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "time (s),");
    for (uint32_t i = 0; i < unused_count; i++)
        APPEND_FORMAT(&text, "other,");
    APPEND_FORMAT(&text, "current (mA),marker,count\r\n");
    for (int i = 0; i < 512; i++) {
        double value = level * (draw_random_below(f, 50) ? 1 + dc_random_uniform(&f->random) : 0.3);
        APPEND_FORMAT(&text, "%s%s%s,", quote, format_timestamp(f, style, i * 2e-3), quote);
        for (uint32_t column = 0; column < unused_count; column++)
            APPEND_FORMAT(&text, column == 5 ? "\"%u,0\"," : "%u/0,",
                          100 + draw_random_below(f, 900));
        APPEND_FORMAT(&text, is_scientific ? "%s%.*e%s%s" : "%s%.*f%s%s", quote, precision, value,
                      unit, quote);
        APPEND_FORMAT(&text, ",%d,%d\r\n", i / 50 % 2, i);
    }
    return dc_buffer_get_str(&text);
}

/* A 9-byte block has at most one row, so that no cells are parsed as a group. The fuzz target
 * row_parsers compares the fast parser with the general one. */
static void test_grouped_and_single_cells_agree(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 40)) {
        dc_str text = generate_fixed_width_csv(f);
        dc_capture grouped_capture = open_with_defaults(f, text), single_capture;
        dc_capture_tuning tuning = {.block_bytes = 9, .thread_count = 1};
        assert_ok(f,
                  try_open_capture(f, text, (decrest_capture_options){0}, tuning, &single_capture));
        check_same_statistics(&grouped_capture.raw, &single_capture.raw);
        assert_bytes(read_all_bins(f, &grouped_capture, DC_CHANNEL_SIGNAL),
                     read_all_bins(f, &single_capture, DC_CHANNEL_SIGNAL));
        assert_int_equal(grouped_capture.bin_count, 512);
        assert_int_equal(grouped_capture.pulses.count, 5);
        assert_close(grouped_capture.raw.rate_hz, 500);
    }
}

/* Uses a binary MLPerf EnergyRunner file that is long enough for each bin of the outline (the
 * min/max envelope) to contain many samples. */
static void test_bins_and_outline_match_scalar_reference(void **state)
{
    enum { SAMPLE_COUNT = 300000 };
    fixture *f = *state;
    float *watts = DC_NEW(f->pool, float, 1 + SAMPLE_COUNT);
    decrest_outline *outline = DC_NEW(f->pool, decrest_outline, 1);
    outline->step_s = 1e-6;
    watts[0] = 1e6f; /* the sample rate in the header */
    for (size_t i = 1; i <= SAMPLE_COUNT; i++) {
        watts[i] = i % 7919 ? (float)dc_random_uniform(&f->random) : i % 2 ? NAN : 9.9e37f;
        decrest_outline_add(outline, ((double)i - 0.5) * 1e-6, i % 7919 ? watts[i] : NAN);
    }
    dc_buffer bytes = {.pool = f->pool};
    dc_buffer_append(&bytes, BYTES("\xf1"));
    dc_buffer_append(&bytes, (dc_str){(const char *)watts, (1 + SAMPLE_COUNT) * sizeof *watts});
    dc_capture capture =
        open_capture(f, dc_buffer_get_str(&bytes),
                     (decrest_capture_options){.unit = "W", .keeps_outline = true});
    assert_memory_equal(capture.raw.outline->low, outline->low, outline->count * sizeof(float));
    assert_memory_equal(capture.raw.outline->high, outline->high, outline->count * sizeof(float));
    for (size_t first_index = 0; first_index < SAMPLE_COUNT; first_index += 10) {
        double sum = 0, count = 0;
        for (size_t i = first_index + 1; i <= first_index + 10; i++)
            if (i % 7919) {
                sum += watts[i];
                count++;
            }
        assert_same_value(read_bin(f, &capture, DC_CHANNEL_SIGNAL, (double)first_index * 1e-6),
                          (float)(sum / count));
    }
}

static void test_error_reports_line_number_in_any_block(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 12)) {
        uint32_t invalid_index = 2 + draw_random_below(f, 30000);
        dc_buffer text = {.pool = f->pool};
        APPEND_FORMAT(&text, "time (s),current (A)\r\n");
        for (uint32_t i = 0; i < 30010; i++)
            APPEND_FORMAT(&text, "%u,%s\r\n", i == invalid_index && f->seed % 2 ? 0 : i,
                          i == invalid_index && f->seed % 2 == 0 ? "oops" : "1");
        dc_capture capture;
        dc_capture_tuning tuning = {.block_bytes = 1000 + f->seed, .thread_count = 3};
        assert_fails(f,
                     try_open_capture(f, dc_buffer_get_str(&text), (decrest_capture_options){0},
                                      tuning, &capture),
                     DECREST_BAD_INPUT,
                     dc_format(f->pool, "c.csv:%u: %s", invalid_index + 2,
                               f->seed % 2 ? "the time decreases" : "\"oops\" is not a number"));
    }
}

/* Most prefixes of "2.500e-03" are valid numbers with a different value. */
static void test_truncated_last_row_is_skipped(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "time (s),current (A)\n");
    size_t header_size = text.bytes.count, row_size = strlen("0.010,2.500e-03\n");
    for (int i = 0; i < 12; i++)
        APPEND_FORMAT(&text, "0.%03d,2.500e-03\n", i);
    for (size_t size = header_size + 5 * row_size; size <= text.bytes.count; size++) {
        dc_capture capture;
        dc_str truncated_text = {text.bytes.items, size};
        assert_ok(f, try_open_capture(f, truncated_text, (decrest_capture_options){0},
                                      (dc_capture_tuning){0}, &capture));
        assert_int_equal(capture.raw.samples, (size + 1 - header_size) / row_size);
        assert_same_value(capture.raw.peak, 2.5e-3);
    }
}

/* Generates `row_count` rows, 100 ms apart, whose current is 2 mA. */
static const char *generate_constant_rows(fixture *f, int row_count, bool has_time)
{
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "%scurrent (mA)\n", has_time ? "time (ms)," : "");
    for (int i = 0; i < row_count; i++)
        APPEND_FORMAT(&text, "%s2\n", has_time ? dc_format(f->pool, "%d,", 100 * i) : "");
    return dc_str_copy(f->pool, dc_buffer_get_str(&text));
}

static void test_footer_is_skipped(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *text;
        bool has_time;
        double rate_hz;
    } footers[] = {
        {",\nStatistics:,\nName,Average\nBattery,1900\n", true, 0},
        {"Mean,70\nMax,90", true, 0},
        {"Mean,70\n,90\n", true, 10},
        {"End of data", true, 0},
        {"\nSamples,Mean\n99999999,70\n", true, 0},
        {"\n# count and mean\n160,70\n", true, 0},
        {"Percentile,mA\n50,70\n90,80\n95,85\n99,90\n", true, 0},
        {"\nBin,Count\n100,70\n200,80\n300,90\n3000,90\n", true, 0},
        {"160 samples,min 1,max 90,mean 70\n", true, 0},
        {"--------\nMean\n70\nMax\n90\n", false, 10},
        {"\nMin, max and mean\n1\n90\n70\n", false, 10},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(footers); i++)
        for (int row_count = 30; row_count <= 18000; row_count *= 600) {
            const char *rows = generate_constant_rows(f, row_count, footers[i].has_time);
            dc_capture capture =
                open_capture(f, dc_str_from_cstr(dc_format(f->pool, "%s%s", rows, footers[i].text)),
                             (decrest_capture_options){.rate_hz = footers[i].rate_hz});
            assert_int_equal(capture.raw.samples, row_count);
            assert_close(capture.raw.peak, 2e-3);
            assert_non_null(strstr(dc_join_strings(f->pool, capture.raw.notes, " "), "footer"));
        }
}

static void test_footer_labels_are_not_devices(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    APPEND_FORMAT(&text, "rail,time (s),current (A)\n");
    for (int i = 0; i < 30; i++)
        APPEND_FORMAT(&text, "vdd,%d,2\n", i);
    APPEND_FORMAT(&text, "Mean,,70\nTotal,90\n");
    dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
    assert_int_equal(capture.raw.samples, 30);
    assert_string_equal(capture.raw.notes.items[0],
                        "The footer that starts with \"Mean,,70\" is skipped.");
}

static void test_damage_before_samples_is_not_a_footer(void **state)
{
    fixture *f = *state;
    static const char *const endings[] = {
        "oops\n3100,2\n",
        "3000,oops\n",
        "\nStatistics:\nMean,2\n3000,2\n3100,2\n",
        "time (ms),current (mA)\n0,2\n100,2\n200,2\n",
        "oops\n2\n2\n",
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(endings); i++) {
        bool has_time = strchr(endings[i], ',') != NULL;
        const char *rows = generate_constant_rows(f, 30, has_time);
        dc_str text = dc_str_from_cstr(dc_format(f->pool, "%s%s", rows, endings[i]));
        decrest_capture_options options = {.rate_hz = has_time ? 0 : 10};
        dc_capture capture;
        assert_fails(f, try_open_capture(f, text, options, (dc_capture_tuning){0}, &capture),
                     DECREST_BAD_INPUT, "is not a number");
    }
}

static void test_outliers_are_missing_and_bursts_are_valid(void **state)
{
    enum { ROW_COUNT = 400 };
    fixture *f = *state;
    static const struct {
        const char *unit;
        double baseline, value;
        int count;
        bool is_corrupt;
    } cases[] = {
        {"uA", 1000, 9e11, 3, true},     {"uA", 1000, -9e11, 40, true},
        {"uA", 5, 4294967295, 30, true}, {"uA", 2e6, -2147483648, 1, true},
        {"mA", 3000, 32767, 2, true},    {"A", 2, 65.535, 1, true},
        {"uA", 5e5, -9999, 1, true},     {"W", 300, 1e6, 1, true},
        {"uA", 2, 1.2e6, 1, false},      {"A", 1e-8, -9.5, 3, false},
        {"uA", 5, 65535, 30, false},     {"A", 0.1, 45, 20, false},
        {"W", 15, 700, 2, false},        {"W", 2e4, 9e4, 1, false},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        for (int position = 0; position < 3; position++) {
            int count = cases[i].count, first_index = (ROW_COUNT - count) * position / 2;
            dc_buffer text = {.pool = f->pool};
            APPEND_FORMAT(&text, "time (s),signal (%s)\n", cases[i].unit);
            for (int row = 0; row < ROW_COUNT; row++)
                APPEND_FORMAT(&text, "%d,%.12g\n", row,
                              row >= first_index && row < first_index + count ? cases[i].value
                                                                              : cases[i].baseline);
            dc_capture capture = open_with_defaults(f, dc_buffer_get_str(&text));
            assert_int_equal(capture.raw.missing, cases[i].is_corrupt ? count : 0);
            assert_int_equal(isnan(read_bin(f, &capture, DC_CHANNEL_SIGNAL, first_index)) != 0,
                             cases[i].is_corrupt);
            if (cases[i].is_corrupt) {
                assert_close(capture.raw.papr, 1);
                assert_non_null(strstr(capture.raw.notes.items[1], "Corrupt samples"));
            }
        }
}

static void test_outliers_in_binary_file_and_voltage(void **state)
{
    fixture *f = *state;
    const float values[] = {1000, -3e20f, 1, 2, 3, 5e6f, 2, 2}; /* the rate, then watts */
    dc_buffer bytes = {.pool = f->pool};
    dc_buffer_append(&bytes, BYTES("\xf1"));
    dc_buffer_append(&bytes, (dc_str){(const char *)values, sizeof values});
    dc_capture capture =
        open_capture(f, dc_buffer_get_str(&bytes), (decrest_capture_options){.unit = "W"});
    assert_int_equal(capture.raw.missing, 2);
    assert_close(capture.raw.mean, 2);

    capture = open_with_defaults(f, BYTES("t (s),I (A),U (mV)\n0,1,3900\n1,1,65535\n2,1,3800\n"));
    assert_int_equal(capture.raw.missing, 0);
    assert_same_value(read_bin(f, &capture, DC_CHANNEL_VOLTAGE, 1), NAN);
}

static void test_corrupt_text_is_parsed_or_rejected(void **state)
{
    fixture *f = *state;
    static const char *const texts[] = {
        "X,CH1,Start,Increment,\nSequence,Volt,-1e-3,2e-6,\n2,1.5,\n3,2.5,\n4,1.0,\n",
        "index, timestamp, power.draw [W]\n0, 14:54:47.3, 8 W\n0, 14:54:48, 9 W\n",
        "Timestamp(ms);Current(uA);D0-D7\n0,1;5;01000000\n0,1;6;00000000\n0,3;7;01000000\n",
    };
    static const char alphabet[] = "0199,;. \t\n\r\"#e-\0\xff";
    while (next_seed(f, 600)) {
        char *text = dc_format(f->pool, "%s", texts[f->seed % DC_ARRAY_SIZE(texts)]);
        uint32_t size = (uint32_t)strlen(text);
        for (int i = 0; i < 2; i++)
            text[draw_random_below(f, size)] = alphabet[draw_random_below(f, sizeof alphabet - 1)];
        dc_capture capture;
        if (try_open_capture(f, (dc_str){text, size}, (decrest_capture_options){0},
                             (dc_capture_tuning){0}, &capture)) {
            assert_memory_equal(f->err.message, "c.csv:", strlen("c.csv:"));
            continue;
        }
        assert_greater_than(capture.bin_count, 0);
        assert_less_than(fabs(capture.raw.mean), INFINITY);
        assert_greater_than(capture.raw.rate_hz, 0);
    }
}

static bool is_third_call(void *call_count)
{
    return ++*(int *)call_count >= 3;
}

static void test_cancellation_stops_worker_threads(void **state)
{
    fixture *f = *state;
    int call_count = 0;
    dc_capture capture;
    const char *path = write_test_file(f, "c.csv", generate_irregular_csv(f));
    decrest_observer observer = {.cancelled = is_third_call, .context = &call_count};
    dc_capture_tuning tuning = {.block_bytes = 100, .thread_count = 4};
    assert_fails(f,
                 dc_capture_open_tuned(f->pool, path, &(decrest_capture_options){0},
                                       max_bin_width_s, &observer, tuning, &capture, &f->err),
                 DECREST_CANCELLED, "");
    assert_int_equal(call_count, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_samples_are_averaged_into_bins),
        TEST(test_missing_samples_and_gaps_are_nan),
        TEST(test_nonuniform_samples_preserve_edge_times),
        TEST(test_duplicate_timestamps_are_interpolated),
        TEST(test_pulses_and_marks_are_relative_to_selected_range),
        TEST(test_pin_threshold_is_inclusive),
        TEST(test_numbers_match_strtod),
        TEST(test_tuning_does_not_affect_results),
        TEST(test_grouped_and_single_cells_agree),
        TEST(test_bins_and_outline_match_scalar_reference),
        TEST(test_error_reports_line_number_in_any_block),
        TEST(test_truncated_last_row_is_skipped),
        TEST(test_footer_is_skipped),
        TEST(test_footer_labels_are_not_devices),
        TEST(test_damage_before_samples_is_not_a_footer),
        TEST(test_outliers_are_missing_and_bursts_are_valid),
        TEST(test_outliers_in_binary_file_and_voltage),
        TEST(test_corrupt_text_is_parsed_or_rejected),
        TEST(test_cancellation_stops_worker_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
