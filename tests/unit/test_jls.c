/* Tests the reader of JLS, the recording format of Joulescope power analysers, on files from a
 * minimal writer. Like a crashed recording, they have no index chunks. A pin is a digital input,
 * the marker is the pin that changes, and marks are the times of "vertical marker" annotations. */
#include "base/file.h"
#include "capture/capture.h"
#include "support.h"

#include <crc32c/crc32c.h>
#include <math.h>

#define assert_close(actual, expected) assert_near(actual, expected, 1e-6)

enum {
    CURRENT_ID = 1,
    VOLTAGE_ID,
    PIN_ID,
    RATE_HZ = 1000,
    FIRST_SAMPLE_ID = 5000,
    CHUNK_SAMPLES = 64,
    CHUNK_COUNT = 6
};

enum { TYPE_F32 = 0x2004, TYPE_U1 = 0x103 };
enum { TEXT_ANNOTATION = 1, VERTICAL_MARKER = 2 };
enum {
    TAG_SIGNAL = 0x02,
    TAG_SAMPLES = 0x22,
    TAG_SUMMARY = 0x24,
    TAG_ANNOTATION = 0x32,
    TAG_UTC = 0x3a,
    TAG_END = 0xff,
};

static uint32_t compute_crc(dc_str bytes)
{
    return crc32c_value((const uint8_t *)bytes.data, bytes.size);
}

static void append_integer(dc_buffer *bytes, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++, number >>= 8)
        dc_buffer_append(bytes, (dc_str){&(char){(char)(number & 255)}, 1});
}

static void append_float(dc_buffer *bytes, float number)
{
    dc_buffer_append(bytes, (dc_str){(const char *)&number, sizeof number});
}

static void append_header_crc(dc_buffer *file)
{
    append_integer(file, compute_crc(dc_str_skip(dc_buffer_get_str(file), file->bytes.count - 28)),
                   4);
}

/* `metadata` is the signal ID, plus the summary level shifted left by 12 bits. */
static void append_chunk(dc_buffer *file, unsigned tag, unsigned metadata, const dc_buffer *payload)
{
    size_t size = payload->bytes.count;
    append_integer(file, 0, 16);
    append_integer(file, tag | metadata << 16, 4);
    append_integer(file, size, 8);
    append_header_crc(file);
    if (size) {
        dc_buffer_append(file, dc_buffer_get_str(payload));
        append_integer(file, 0, (12 - size % 8) % 8);
        append_integer(file, compute_crc(dc_buffer_get_str(payload)), 4);
    }
}

static dc_buffer create_payload(dc_pool *pool, uint64_t sample_id, size_t entry_count,
                                size_t bits_per_entry)
{
    dc_buffer payload = {.pool = pool};
    append_integer(&payload, sample_id, 8);
    append_integer(&payload, entry_count, 4);
    append_integer(&payload, bits_per_entry, 4);
    return payload;
}

static void append_signal_definition(dc_buffer *file, unsigned id, unsigned type, unsigned rate_hz,
                                     dc_str names)
{
    dc_buffer payload = {.pool = file->pool};
    /* The source ID, data type, sample rate, samples per chunk and samples per summary. */
    const unsigned fields[] = {1, type, rate_hz, CHUNK_SAMPLES, CHUNK_SAMPLES / 2};
    for (size_t i = 0; i < 32; i++)
        append_integer(&payload, i < DC_ARRAY_SIZE(fields) ? fields[i] : 0, 4);
    dc_buffer_append(&payload, names);
    append_chunk(file, TAG_SIGNAL, id, &payload);
}

static bool is_pin_high(size_t sample_index)
{
    return (sample_index >= 10 && sample_index < 20) ||
           (sample_index >= 2 * (size_t)CHUNK_SAMPLES && sample_index < 4 * (size_t)CHUNK_SAMPLES);
}

/* Sample i of the current is i A, except that samples 100 to 109 are NAN. The voltage has half that
 * sample rate. Only the first and the last chunk of the pin are written. */
static void append_samples(dc_buffer *file, size_t chunk_index)
{
    size_t first_index = chunk_index * CHUNK_SAMPLES;
    dc_buffer current =
        create_payload(file->pool, FIRST_SAMPLE_ID + first_index, CHUNK_SAMPLES, 32);
    dc_buffer voltage =
        create_payload(file->pool, (FIRST_SAMPLE_ID + first_index) / 2, CHUNK_SAMPLES / 2, 32);
    dc_buffer pin = create_payload(file->pool, FIRST_SAMPLE_ID + first_index, CHUNK_SAMPLES, 1);
    uint64_t levels = 0;
    for (size_t i = first_index; i < first_index + CHUNK_SAMPLES; i++) {
        append_float(&current, i >= 100 && i < 110 ? NAN : (float)i);
        if (i % 2 == 0)
            append_float(&voltage, 1000 + (float)i);
        levels |= (uint64_t)is_pin_high(i) << i % CHUNK_SAMPLES;
    }
    append_integer(&pin, levels, 8);
    append_chunk(file, TAG_SAMPLES, VOLTAGE_ID, &voltage);
    append_chunk(file, TAG_SAMPLES, CURRENT_ID, &current);
    if (chunk_index == 0 || chunk_index == CHUNK_COUNT - 1)
        append_chunk(file, TAG_SAMPLES, PIN_ID, &pin);
}

static void append_annotation(dc_buffer *file, uint64_t sample_index, unsigned type)
{
    dc_buffer payload = create_payload(file->pool, FIRST_SAMPLE_ID + sample_index, 1, 0);
    append_integer(&payload, type, 12);
    append_chunk(file, TAG_ANNOTATION, CURRENT_ID, &payload);
}

static dc_str build_jls_file(fixture *f, size_t chunk_count)
{
    dc_buffer file = {.pool = f->test_pool};
    dc_buffer_append(&file, BYTES("jlsfmt\r\n \n \x1a  \xb2\x1c"));
    append_integer(&file, 0, 8);       /* the file length, which is unset until it is closed */
    append_integer(&file, 1 << 24, 4); /* major version 1 */
    append_header_crc(&file);
    append_signal_definition(&file, CURRENT_ID, TYPE_F32, RATE_HZ,
                             BYTES("current\0\x1f"
                                   "A\0\x1f"));
    append_signal_definition(&file, VOLTAGE_ID, TYPE_F32, RATE_HZ / 2,
                             BYTES("voltage\0\x1fV\0\x1f"));
    append_signal_definition(&file, PIN_ID, TYPE_U1, RATE_HZ, BYTES("gpi[0]\0\x1f\0\x1f"));
    dc_buffer utc = create_payload(file.pool, FIRST_SAMPLE_ID + RATE_HZ, 1, 64);
    append_integer(&utc, UINT64_C(101) << 30, 8);
    append_chunk(&file, TAG_UTC, CURRENT_ID, &utc);

    dc_buffer summary = create_payload(file.pool, FIRST_SAMPLE_ID, 2 * chunk_count, 128);
    for (size_t chunk_index = 0; chunk_index < chunk_count; chunk_index++) {
        append_samples(&file, chunk_index);
        /* Two summaries per chunk, each with a mean, standard deviation, minimum and maximum. */
        for (size_t i = 0; i < 8; i++)
            append_float(&summary,
                         i % 4 == 1 ? 0.0f : (float)is_pin_high(chunk_index * CHUNK_SAMPLES));
    }
    append_chunk(&file, TAG_SUMMARY, 1 << 12 | PIN_ID, &summary);
    append_annotation(&file, 300, VERTICAL_MARKER);
    append_annotation(&file, 200, TEXT_ANNOTATION);
    append_annotation(&file, 50, VERTICAL_MARKER);
    append_chunk(&file, TAG_END, 0, &(dc_buffer){0});
    return dc_buffer_get_str(&file);
}

static decrest_status try_open_jls(fixture *f, dc_str bytes, decrest_capture_options options,
                                   dc_capture *capture)
{
    return dc_capture_open(f->pool, write_test_file(f, "c.jls", bytes), &options, 1e-5, NULL,
                           capture, &f->err);
}

static const char *join_warnings(fixture *f, const dc_capture *capture)
{
    return dc_join_strings(f->pool, capture->raw.notes, " ");
}

static void test_crc_has_standard_check_value(void **state)
{
    (void)state;
    assert_int_equal(compute_crc(BYTES("123456789")), 0xe3069283);
}

static void test_signals_pins_and_marks_have_one_time_base(void **state)
{
    fixture *f = *state;
    dc_capture capture;
    assert_ok(
        f, try_open_jls(f, build_jls_file(f, CHUNK_COUNT), (decrest_capture_options){0}, &capture));
    assert_int_equal(capture.raw.samples, 384);
    assert_int_equal(capture.raw.missing, 10);
    assert_close(capture.raw.mean, (383 * 192 - 1045) / 374.0);
    assert_close(capture.raw.start_s - 1514764800, 100);
    assert_string_equal(join_warnings(f, &capture),
                        "Samples without a value are excluded: 10 of 384.");

    float volts[3];
    assert_ok(f, dc_capture_read_bins(&capture, DC_CHANNEL_VOLTAGE, 200, 3, volts, &f->err));
    assert_near(volts[0], 1200, 0);
    assert_near(volts[1], 1200, 0);
    assert_near(volts[2], 1202, 0);

    /* The second pulse is only in the summaries. */
    assert_string_equal(capture.marker, "gpi[0]");
    assert_int_equal(capture.pulses.count, 2);
    assert_close(capture.pulses.items[0].start_s, 0.010);
    assert_close(capture.pulses.items[0].end_s, 0.020);
    assert_close(capture.pulses.items[1].start_s, 0.128);
    assert_close(capture.pulses.items[1].end_s, 0.256);
    assert_int_equal(capture.marks_s.count, 2);
    assert_close(capture.marks_s.items[0], 0.05);
}

static void test_options_select_signal_and_range(void **state)
{
    fixture *f = *state;
    dc_capture capture;
    dc_str bytes = build_jls_file(f, CHUNK_COUNT);
    decrest_capture_options options = {.marker = "GPI0", .from_s = 0.14, .to_s = 0.3};
    assert_ok(f, try_open_jls(f, bytes, options, &capture));
    assert_int_equal(capture.raw.samples, 160);
    assert_close(capture.raw.peak, 299);
    assert_int_equal(capture.pulses.count, 1);
    assert_close(capture.pulses.items[0].start_s, 0);
    assert_close(capture.pulses.items[0].end_s, 0.116);

    assert_ok(f, try_open_jls(f, bytes, (decrest_capture_options){.column = "2"}, &capture));
    assert_string_equal(capture.raw.unit, "V");
    assert_close(capture.raw.rate_hz, 500);
    assert_fails(f, try_open_jls(f, bytes, (decrest_capture_options){.column = "power"}, &capture),
                 DECREST_BAD_INPUT, "set options.column to one of 1 \"current\", 2 \"voltage\"");
    assert_fails(f, try_open_jls(f, build_jls_file(f, 0), (decrest_capture_options){0}, &capture),
                 DECREST_BAD_INPUT, "0 samples and 3 annotations");
}

static void test_truncated_file_yields_complete_chunks(void **state)
{
    fixture *f = *state;
    dc_str bytes = build_jls_file(f, CHUNK_COUNT);
    uint64_t sample_count = 0;
    while (next_seed(f, (uint32_t)bytes.size / 7)) {
        dc_capture capture;
        dc_str truncated_bytes = {bytes.data, f->seed * (size_t)7 - 1};
        if (try_open_jls(f, truncated_bytes, (decrest_capture_options){0}, &capture) !=
            DECREST_OK) {
            assert_int_equal(sample_count, 0);
            assert_int_equal(f->err.status, DECREST_BAD_INPUT);
            continue;
        }
        if (capture.raw.samples != sample_count)
            assert_int_equal(capture.raw.samples, sample_count + CHUNK_SAMPLES);
        sample_count = capture.raw.samples;
        assert_close(capture.raw.peak, (double)sample_count - 1);
        assert_contains(join_warnings(f, &capture), "not closed");
        assert_bytes(read_test_file(f, "c.jls"), truncated_bytes);
    }
    assert_int_equal(sample_count, 384);
}

static void test_corruption_drops_samples_without_altering_others(void **state)
{
    fixture *f = *state;
    dc_str bytes = build_jls_file(f, CHUNK_COUNT);
    size_t shortened_count = 0;
    while (next_seed(f, 500)) {
        char *corrupt_bytes = dc_str_copy(f->pool, bytes);
        uint8_t *byte =
            (uint8_t *)corrupt_bytes + dc_random_below(&f->random, (uint32_t)bytes.size);
        *byte ^= (uint8_t)(1 << dc_random_below(&f->random, 8));
        dc_capture capture;
        if (try_open_jls(f, (dc_str){corrupt_bytes, bytes.size},
                         (decrest_capture_options){.column = "1"}, &capture)) {
            assert_int_equal(f->err.status, DECREST_BAD_INPUT);
            continue;
        }
        float bins[CHUNK_SAMPLES * CHUNK_COUNT];
        assert_ok(f, dc_capture_read_bins(&capture, DC_CHANNEL_SIGNAL, 0, DC_ARRAY_SIZE(bins), bins,
                                          &f->err));
        for (size_t i = 0; i < DC_ARRAY_SIZE(bins); i++)
            if (!isnan(bins[i]))
                assert_near(bins[i], bins[0] + (float)i, 0);
        shortened_count += capture.raw.samples < 384;
        if (capture.raw.samples != 384)
            assert_contains(join_warnings(f, &capture), "corrupt");
    }
    assert_greater_than(shortened_count, 100);
}

/* The file was written by the reference JLS library. */
static void test_omitted_pin_chunks_are_recovered_in_reference_file(void **state)
{
    fixture *f = *state;
    const char *path =
        dc_format(f->pool, "%s/../../../shared/samples/traces/joulescope/%s",
                  dc_path_get_dirname(f->pool, __FILE__), "converted-stm32l4r5-ic.jls");
    if (!dc_path_exists(path))
        skip();
    dc_capture capture;
    assert_ok(f, try_open_jls(f, read_test_file(f, path), (decrest_capture_options){0}, &capture));
    assert_close(capture.raw.start_s, 1514764800 + 200000000);
    assert_int_equal(capture.pulses.count, 2);
    assert_close(capture.pulses.items[0].start_s, 10.964);
    assert_close(capture.pulses.items[0].end_s, 27.459);
    assert_close(capture.pulses.items[1].start_s, 37.465);
    assert_close(capture.pulses.items[1].end_s, 53.962);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_crc_has_standard_check_value),
        TEST(test_signals_pins_and_marks_have_one_time_base),
        TEST(test_options_select_signal_and_range),
        TEST(test_truncated_file_yields_complete_chunks),
        TEST(test_corruption_drops_samples_without_altering_others),
        TEST(test_omitted_pin_chunks_are_recovered_in_reference_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
