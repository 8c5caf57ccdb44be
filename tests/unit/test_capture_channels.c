/* Tests that the voltage and the marker (a digital input) of a CSV capture stay aligned with its
 * signal, if they have their own time columns or if the signal is an energy counter. */
#include "capture/capture.h"
#include "support.h"

#include <math.h>

static void append_text(dc_buffer *text, const char *cells)
{
    dc_buffer_append(text, dc_str_from_cstr(cells));
}

static dc_capture open_capture(fixture *f, const dc_buffer *text, double from_s, size_t block_bytes)
{
    dc_capture capture;
    assert_ok(f, dc_capture_open_tuned(
                     f->pool, write_test_file(f, "c.csv", dc_buffer_get_str(text)),
                     &(decrest_capture_options){.from_s = from_s}, 1e-5, NULL,
                     (dc_capture_tuning){.block_bytes = block_bytes}, &capture, &f->err));
    return capture;
}

static double read_bin(fixture *f, const dc_capture *capture, dc_channel channel, double time_s)
{
    float value;
    assert_ok(f, dc_capture_read_bins(capture, channel, llround(time_s / capture->bin_width_s), 1,
                                      &value, &f->err));
    return value;
}

/* Over 10 s, the voltage has 2 Hz, the current 100 Hz from 1 s on, and the marker 500 Hz. */
static void test_channels_use_their_own_time_columns(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    append_text(&text, "t (s);voltage (mV);t (ms);current (A);t (us);marker\n");
    for (int i = 0; i < 5000; i++) {
        append_text(&text, i < 20 ? dc_format(f->pool, "%d,%d;%d;", i / 2, i % 2 * 5, 4000 - 10 * i)
                                  : ";;");
        append_text(&text, i < 900 ? dc_format(f->pool, "%d;%d;", 1000 + 10 * i, i) : ";;");
        append_text(&text, dc_format(f->pool, "%d;%d\n", 2000 * i, i >= 4200 && i < 4500));
    }
    for (int from_s = 0; from_s < 4; from_s += 3) {
        dc_capture capture = open_capture(f, &text, from_s, 0);
        double start_s = 1 + from_s;
        assert_int_equal(capture.raw.samples, 900 - 100 * from_s);
        assert_near(capture.raw.rate_hz, 100, 1e-6);
        assert_near(capture.raw.start_s, start_s, 1e-9);
        assert_near(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 6.2 - start_s), 520, 0);
        assert_near(read_bin(f, &capture, DC_CHANNEL_VOLTAGE, 6.2 - start_s), 3.88, 1e-6);
        assert_int_equal(capture.pulses.count, 1);
        assert_near(capture.pulses.items[0].start_s, 8.4 - start_s, 1e-9);
        assert_near(capture.pulses.items[0].end_s, 9 - start_s, 1e-9);
    }
}

/* The counter is updated in every fourth row, and its power is the number of updates. */
static void test_counter_does_not_depend_on_block_size(void **state)
{
    fixture *f = *state;
    dc_buffer text = {.pool = f->pool};
    append_text(&text, "t (ms),energy (mJ),voltage (mV)\n");
    for (int i = 0; i <= 400; i++)
        append_text(&text,
                    dc_format(f->pool, "%d,%d,%d\n", i, 2 * (i / 4) * (i / 4 - 1), 4000 - i));
    for (size_t block_bytes = 32; block_bytes < 10000; block_bytes *= 4) {
        dc_capture capture = open_capture(f, &text, 0.1, block_bytes);
        assert_int_equal(capture.raw.samples, 300);
        assert_near(capture.raw.mean, 62, 1e-9);
        assert_near(read_bin(f, &capture, DC_CHANNEL_SIGNAL, 0.101), 50, 1e-5);
        assert_near(read_bin(f, &capture, DC_CHANNEL_VOLTAGE, 0.101), 3.799, 1e-6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_channels_use_their_own_time_columns),
        TEST(test_counter_does_not_depend_on_block_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
