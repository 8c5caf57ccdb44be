/* The public functions that turn results into JSON, CSV and HTML, and the load generator. */
#include "faults.h"
#include "support.h"

#include "base/number.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <jansson.h>
#include <locale.h>
#include <stdlib.h>

static const float waveform[] = {0.5f, 2.25f, 0.25f};

static const decrest_inference inference = {
    .found_by = "marker",
    .count = 2,
    .folded = 2, /* the number of inferences averaged */
    .profile = {.unit = "A", .values = waveform, .count = 3, .step_s = 0.0005, .mean = 1},
    .low = waveform,
    .high = waveform,
    .latency_s = {.value = 0.0015, .margin = NAN},
    .peak = {.value = 2.25, .margin = 0.125},
    .papr = {.value = 2.25}, /* peak-to-average power ratio */
    .gamma = 2.5,            /* the PAPR threshold of a burst */
};

static const decrest_trace_result trace = {
    .path = "a\xff\x7f<.csv",
    .capture = {.format = "CSV", .unit = "A", .samples = 6},
    .inference = &inference,
};

/* Moves a result's text to f->pool. */
static const char *adopt_text(fixture *f, char *text)
{
    assert_true(dc_pool_adopt_result(f->pool, text));
    return text;
}

static const char *format_trace_json(fixture *f)
{
    char *json;
    assert_ok(f, decrest_trace_result_to_json(&trace, &json, &f->err));
    return adopt_text(f, json);
}

static const char *read_text(fixture *f, const char *path)
{
    return dc_str_copy(f->pool, read_test_file(f, path));
}

static void check_trace_outputs(fixture *f)
{
    const char *json = format_trace_json(f);
    assert_contains(json, "{\n  \"path\": \"a\\\\xff\\u007f<.csv\",\n  \"format\": \"CSV\",\n");
    assert_contains(json, "\"samples\": 6,\n");
    assert_contains(json, "\"ci95\": {\n      \"latency_s\": null,\n      \"peak\": 0.125,\n");

    assert_ok(f, decrest_trace_result_write_waveform(&trace, "out.csv", &f->err));
    assert_string_equal(read_text(f, "out.csv"), "time_s,measured_current_a,p10,p90,papr\n"
                                                 "0,0.5,0.5,0.5,0.5\n"
                                                 "0.0005,2.25,2.25,2.25,2.25\n"
                                                 "0.001,0.25,0.25,0.25,0.25\n");

    assert_ok(f, decrest_trace_result_write_report(&trace, "<b>\n", "out.html", &f->err));
    const char *html = read_text(f, "out.html");
    assert_contains(html, "&lt;b>\\x0a");
    assert_contains(html, "An inference takes 1.50 ms and peaks at 2.25 A");
    assert_contains(html, "\"profile\":{\"step_s\":0.0005,\"high\":[0.5,2.25,0.25]}");
}

static void test_trace_result_converts_to_json_csv_and_html(void **state)
{
    check_trace_outputs(*state);
}

static void test_trace_outputs_accept_result_without_inference_or_notes(void **state)
{
    fixture *f = *state;
    decrest_trace_result copy = trace;
    copy.inference = NULL;
    assert_fails(f, decrest_trace_result_write_waveform(&copy, "out.csv", &f->err),
                 DECREST_BAD_INPUT, "no inference to write to out.csv");
    assert_ok(f, decrest_trace_result_write_report(&copy, "", "out.html", &f->err));
    assert_contains(read_text(f, "out.html"), "The highest sample is");
}

static int tear_down_locale(void **state)
{
    setlocale(LC_NUMERIC, "C");
    unsetenv("LOCPATH");
    return tear_down(state);
}

static void test_outputs_ignore_decimal_comma_locale(void **state)
{
    fixture *f = *state;
    write_test_file(f, "comma.source",
                    BYTES("LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\n"
                          "END LC_NUMERIC\n"));
    /* localedef exits with 1 to warn of the missing categories. */
    assert_int_not_equal(system("localedef -c -i ./comma.source ./comma 2>/dev/null"), -1);
    setenv("LOCPATH", f->directory, 1);
    if (!setlocale(LC_NUMERIC, "comma"))
        skip();
    assert_string_equal(localeconv()->decimal_point, ",");
    assert_string_equal(dc_format(f->pool, "%.1f", 1.5), "1.5");
    dc_error_set(&f->err, DECREST_IO, "%g", 1.5);
    assert_string_equal(f->err.message, "1.5");
    double value;
    assert_true(dc_parse_double(BYTES("2.5"), &value));
    assert_near(value, 2.5, 0);
    check_trace_outputs(f);
}

static void test_error_json_follows_partial_result(void **state)
{
    fixture *f = *state;
    const decrest_error failure = {.status = DECREST_IO, .message = "disk \"full\""};
    const char *error_member = "\n  \"error\": {\n    \"status\": \"io\",\n"
                               "    \"message\": \"disk \\\"full\\\"\"\n  }\n}\n";
    char *json;
    assert_ok(f, decrest_error_to_json(&failure, NULL, &json, &f->err));
    assert_string_equal(adopt_text(f, json), dc_format(f->pool, "{%s", error_member));
    assert_ok(f, decrest_error_to_json(&failure, format_trace_json(f), &json, &f->err));
    assert_contains(adopt_text(f, json), dc_format(f->pool, "\"notes\": [],%s", error_member));
    assert_fails(f, decrest_error_to_json(&failure, "{}", &json, &f->err), DECREST_BAD_ARGUMENT,
                 "result_json is \"{}\"");
    assert_null(json);
}

/* Jansson is a shared library, so its allocations reach the fault injector only through this. */
static void *allocate_for_jansson(size_t size)
{
    return malloc(size);
}

static void test_allocation_failure_never_yields_partial_output(void **state)
{
    fixture *f = *state;
    const char *expected_json = format_trace_json(f);
    assert_ok(f, decrest_trace_result_write_report(&trace, "", "expected.html", &f->err));
    json_set_alloc_funcs(allocate_for_jansson, free);
    for (long call_number = 1;; call_number++) {
        char *json;
        fault_arm(FAULT_ALLOCATION, call_number);
        decrest_status status = decrest_trace_result_to_json(&trace, &json, &f->err);
        if (status == DECREST_OK)
            status = decrest_trace_result_write_report(&trace, "", "out.html", &f->err);
        bool has_injected_fault = fault_disarm();
        if (json)
            assert_string_equal(adopt_text(f, json), expected_json);
        if (!has_injected_fault) {
            assert_ok(f, status);
            assert_greater_than(call_number, 100);
            break;
        }
        assert_fails(f, status, DECREST_NO_MEMORY, "out of memory");
        assert_string_equal(list_directory(f, "."), "expected.html");
    }
    json_set_alloc_funcs(malloc, free);
    assert_bytes(read_test_file(f, "out.html"), read_test_file(f, "expected.html"));
}

static void test_escape_text_truncates_between_characters(void **state)
{
    (void)state;
    char buffer[32];
    assert_string_equal(decrest_escape_text("\xc3\xa9\x1b\xc0\xaf", buffer, sizeof buffer),
                        "\xc3\xa9\\x1b\\xc0\\xaf");
    assert_string_equal(decrest_escape_text("a\xc3\xa9", buffer, 3), "a");
    assert_string_equal(decrest_escape_text("a\n", buffer, 5), "a");
}

static void test_output_path_check_protects_inputs(void **state)
{
    fixture *f = *state;
    decrest_strings inputs = STRINGS(NULL, write_test_file(f, "sub.csv/in.csv", BYTES("")));
    assert_ok(f, decrest_check_output_path("out.CSV", ".csv", inputs, &f->err));
    assert_fails(f, decrest_check_output_path("./sub.csv/in.csv", ".csv", inputs, &f->err),
                 DECREST_BAD_ARGUMENT, "would replace sub.csv/in.csv");
    assert_fails(f, decrest_check_output_path("out.txt", ".csv", inputs, &f->err),
                 DECREST_BAD_ARGUMENT, "ends in .csv");
    assert_fails(f, decrest_check_output_path("sub.csv", ".csv", inputs, &f->err), DECREST_IO,
                 "not a regular file");
}

static void test_system_status_json_names_sources(void **state)
{
    fixture *f = *state;
    write_test_file(f, "sys/class/power_supply/BAT0/type", BYTES("Battery\n"));
    write_test_file(f, "sys/class/power_supply/BAT0/capacity", BYTES("40\n"));
    decrest_system_status *result;
    char *json;
    assert_ok(f, decrest_system_status_read(&(decrest_governor_options){.sysfs = "sys"}, &result,
                                            &f->err));
    assert_true(dc_pool_adopt_result(f->pool, result));
    assert_near(result->conditions->battery.percent, 40, 0);
    assert_ok(f, decrest_system_status_to_json(result, &json, &f->err));
    assert_contains(adopt_text(f, json), "\"percent\": \"sys/class/power_supply/BAT0");
}

static const decrest_loadgen_result *run_relu_load(fixture *f, decrest_loadgen_options options)
{
    const char *description = "input x float32[1,4]; Relu x -> y; output y float32[1,4]";
    const char *path = write_test_file(f, "relu.onnx", build_test_model(f, description));
    options.runtime.units = STRINGS("cpu");
    options.runtime.no_cache = true;
    decrest_loadgen_result *result;
    assert_ok(f, decrest_loadgen_run(path, &options, &result, &f->err));
    assert_true(dc_pool_adopt_result(f->pool, result));
    return result;
}

static void test_loadgen_applies_defaults(void **state)
{
    fixture *f = *state;
    const decrest_loadgen_result *result = run_relu_load(f, (decrest_loadgen_options){0});
    assert_int_equal(result->in_flight, 1);
    assert_int_equal(result->served_count, 100);
    assert_int_equal(result->runtime.units[0].runs, 100);
    assert_greater_than(result->p50_latency_s, 0);
    assert_at_most(result->p50_latency_s, result->max_latency_s);
    assert_fails(f, decrest_loadgen_result_write_report(result, "", "out.html", &f->err),
                 DECREST_BAD_ARGUMENT, "set options.records_history");
}

static void test_loadgen_history_merges_spans_without_loss(void **state)
{
    fixture *f = *state;
    decrest_loadgen_options options = {.request_count = 5001, .records_history = true};
    const decrest_loadgen_result *result = run_relu_load(f, options);
    const decrest_span_track *requests = &result->history->requests;
    size_t span_count = 0;
    for (size_t i = 0; i < requests->group_count; i++)
        span_count += requests->groups[i].span_count;
    assert_int_equal(span_count, 5001);
    assert_int_equal(requests->group_count, 1251); /* groups of 4, and one of 1 */
    assert_ok(f, decrest_loadgen_result_write_report(result, "", "out.html", &f->err));
    assert_contains(read_text(f, "out.html"), "Served 5001 requests");
}

static void test_loadgen_errors_name_option_fields(void **state)
{
    fixture *f = *state;
    decrest_loadgen_result *result;
    decrest_loadgen_options options = {.runtime.drops_stale = true};
    assert_fails(f, decrest_loadgen_run("absent.onnx", &options, &result, &f->err),
                 DECREST_BAD_ARGUMENT, "options.drops_stale requires options.rate_hz");
    options.rate_hz = -1;
    assert_fails(f, decrest_loadgen_run("absent.onnx", &options, &result, &f->err),
                 DECREST_BAD_ARGUMENT, "options.rate_hz is -1 Hz");
    assert_null(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_trace_result_converts_to_json_csv_and_html),
        TEST(test_trace_outputs_accept_result_without_inference_or_notes),
        cmocka_unit_test_setup_teardown(test_outputs_ignore_decimal_comma_locale, set_up,
                                        tear_down_locale),
        TEST(test_error_json_follows_partial_result),
        TEST(test_allocation_failure_never_yields_partial_output),
        TEST(test_escape_text_truncates_between_characters),
        TEST(test_output_path_check_protects_inputs),
        TEST(test_system_status_json_names_sources),
        TEST(test_loadgen_applies_defaults),
        TEST(test_loadgen_history_merges_spans_without_loss),
        TEST(test_loadgen_errors_name_option_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
