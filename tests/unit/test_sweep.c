/* Tests parts of the supply-voltage sweep: its resumable output file (the journal), which has one
 * row per step (one model variant at one voltage), the voltage limits of the power supply unit
 * (PSU), and the connection to it. */
#include "support.h"

#include "sweep/journal.h"
#include "sweep/psu.h"

#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/usb/tmc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

static const decrest_sweep_variant variant = {
    .name = "768", .peak_a = 3.12, .energy_j = 0.0886, .command = "true"};

static dc_sweep_settings create_settings(fixture *f, decrest_sweep_options *options)
{
    *options = decrest_sweep_defaults();
    options->channel = 1;
    options->from_v = 3.8;
    options->to_v = 3.3;
    options->limit_a = 3;
    options->variants = &variant;
    options->variant_count = 1;
    options->output_path = "sweep.csv";
    options->is_dry_run = true;
    dc_sweep_settings settings;
    assert_ok(f, dc_sweep_settings_create(f->pool, options, &settings, &f->err));
    return settings;
}

static void test_truncated_journal_retains_its_complete_steps(void **state)
{
    fixture *f = *state;
    decrest_sweep_options options;
    dc_sweep_settings settings = create_settings(f, &options);
    dc_journal *journal;
    dc_pool *pool = dc_pool_new(f->pool);
    size_t row_ends[DC_STEP_STATE_COUNT];
    assert_ok(f, dc_journal_open(pool, &settings, &journal, &f->err));
    assert_ok(f, dc_journal_begin(journal, &f->err));
    for (dc_step_state i = 0; i < DC_STEP_STATE_COUNT; i++) {
        dc_sweep_step step = dc_sweep_step_create(&variant, 1, 3800 - 10 * (int)i);
        step.state = i;
        step.temperature_c = i % 2 ? 25.5 : NAN;
        assert_ok(f, dc_journal_append_step(pool, journal, &step, &f->err));
        row_ends[i] = journal->valid_size;
    }
    for (size_t size = journal->valid_size + 1, complete_count = DC_STEP_STATE_COUNT; size--;) {
        dc_pool_free(pool);
        pool = dc_pool_new(f->pool);
        if (complete_count && size < row_ends[complete_count - 1])
            complete_count--;
        assert_int_equal(truncate("sweep.csv", (off_t)size), 0);
        assert_ok(f, dc_journal_open(pool, &settings, &journal, &f->err));
        assert_int_equal(journal->saved_steps.count, complete_count);
        assert_int_equal(journal->valid_size, complete_count ? row_ends[complete_count - 1] : 0);
        for (size_t i = 0; i < complete_count; i++)
            assert_int_equal(journal->saved_steps.items[i].state, i);
    }
}

static void test_voltage_outside_the_range_is_rejected(void **state)
{
    fixture *f = *state;
    decrest_sweep_options options;
    dc_sweep_settings settings = create_settings(f, &options);
    dc_psu psu;
    assert_ok(f, dc_psu_init(f->pool, &settings, &psu, &f->err));
    assert_fails(f, dc_psu_set_voltage(&psu, 3801, &f->err), DECREST_REFUSED, "outside");
    assert_fails(f, dc_psu_set_voltage(&psu, 3299, &f->err), DECREST_REFUSED, "outside");
    assert_int_equal(psu.dry_run_commands.count, 0);
    options.from_v = NAN;
    assert_fails(f, dc_sweep_settings_create(f->pool, &options, &settings, &f->err),
                 DECREST_BAD_ARGUMENT, "options.from_v is nan");
}

/* dc_transport_new does not connect. */
static void test_transport_validates_the_address(void **state)
{
    fixture *f = *state;
    static const char *const valid_addresses[] = {"localhost", "127.0.0.1:1", "[::1]",
                                                  "[::1]:65535", "/x"};
    static const char *const invalid_addresses[] = {"",        ":1",   "::1",    "a:0",
                                                    "a:65536", "a:1x", "[::1]1", "a/b"};
    dc_transport *transport;
    for (size_t i = 0; i < DC_ARRAY_SIZE(valid_addresses); i++)
        assert_ok(f, dc_transport_new(f->pool, valid_addresses[i], 5555, 1, &transport, &f->err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(invalid_addresses); i++)
        assert_fails(f,
                     dc_transport_new(f->pool, invalid_addresses[i], 5555, 1, &transport, &f->err),
                     DECREST_BAD_ARGUMENT, "HOST:PORT");
}

static uint32_t driver_timeout_ms, driver_clear_count;

/* Overrides ioctl in libc, to emulate two requests of the USB-TMC driver on a pseudoterminal. */
int ioctl(int descriptor, unsigned long request, ...);
int ioctl(int descriptor, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    uint32_t *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == USBTMC_IOCTL_SET_TIMEOUT)
        driver_timeout_ms = *argument;
    else if (request == USBTMC_IOCTL_CLEAR)
        driver_clear_count++;
    else
        return (int)syscall(SYS_ioctl, descriptor, request, argument);
    return 0;
}

static void test_usbtmc_transport_sets_timeout_and_clears_on_reconnect(void **state)
{
    fixture *f = *state;
    int instrument_descriptor = posix_openpt(O_RDWR | O_NOCTTY);
    struct termios attributes = {0};
    cfmakeraw(&attributes);
    assert_at_least(instrument_descriptor, 0);
    assert_int_equal(unlockpt(instrument_descriptor), 0);
    assert_int_equal(tcsetattr(instrument_descriptor, TCSANOW, &attributes), 0);
    dc_transport *transport;
    dc_str reply;
    char received_bytes[16];
    assert_ok(
        f, dc_transport_new(f->pool, ptsname(instrument_descriptor), 0, 0.25, &transport, &f->err));
    assert_int_equal(write(instrument_descriptor, "1\r\n", 3), 3);
    assert_ok(f, dc_transport_query(transport, "*OPC?", &reply, &f->err));
    assert_text(reply, "1");
    assert_text(((dc_str){received_bytes, (size_t)read(instrument_descriptor, received_bytes,
                                                       sizeof received_bytes)}),
                "*OPC?\n");
    assert_fails(f, dc_transport_query(transport, "*OPC?", &reply, &f->err), DECREST_IO,
                 "timed out");
    assert_ok(f, dc_transport_send_line(transport, "*OPC", &f->err));
    assert_int_equal(driver_timeout_ms, 250);
    assert_int_equal(driver_clear_count, 2);
    close(instrument_descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_truncated_journal_retains_its_complete_steps),
        TEST(test_voltage_outside_the_range_is_rejected),
        TEST(test_transport_validates_the_address),
        TEST(test_usbtmc_transport_sets_timeout_and_clears_on_reconnect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
