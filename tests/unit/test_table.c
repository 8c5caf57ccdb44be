/* Tests the parsing of units, cells and CSV tables. */
#include "support.h"
#include "table/table.h"

#include <math.h>

static void test_header_is_split_into_name_and_unit(void **state)
{
    (void)state;
    static const struct {
        const char *text, *name;
        dc_quantity quantity;
        double scale;
    } cases[] = {
        {"Current (uA)", "Current", DC_AMPERES, 1e-6},
        {"Current(µA)", "Current", DC_AMPERES, 1e-6},
        {"Current [μA]", "Current", DC_AMPERES, 1e-6},
        {"Current (\xb5\x41)", "Current", DC_AMPERES, 1e-6},
        {"Current （mA）", "Current", DC_AMPERES, 1e-3},
        {"Current (m A)", "Current", DC_AMPERES, 1e-3},
        {"current_m_a", "current", DC_AMPERES, 1e-3},
        {"I/mA", "I", DC_AMPERES, 1e-3},
        {"power.draw [W]", "power.draw", DC_WATTS, 1},
        {"P_W", "P", DC_WATTS, 1},
        {"start_ms", "start", DC_SECONDS, 1e-3},
        {"TIME (MS)", "TIME", DC_SECONDS, 1e-3},
        {"time in microseconds", "time", DC_SECONDS, 1e-6},
        {"time (min)", "time", DC_SECONDS, 60},
        {"V DC", "V DC", DC_VOLTS, 1},
        {"rate (MHz)", "rate", DC_HERTZ, 1e6},
        {"current min", "current min", DC_NO_UNIT, 1},
        {"Channel A", "Channel A", DC_NO_UNIT, 1},
        {"Current (0.1 mA)", "Current (0.1 mA)", DC_NO_UNIT, 1},
        {"slew (A/s)", "slew (A/s)", DC_NO_UNIT, 1},
        {"time (h)", "time", DC_SECONDS, 3600},
        {"capacity (mAh)", "capacity", DC_COULOMBS, 3.6},
        {"charge (mC)", "charge", DC_COULOMBS, 1e-3},
        {"Q [A·s]", "Q", DC_COULOMBS, 1},
        {"power.rail_npu_uws", "power.rail_npu", DC_JOULES, 1e-6},
        {"Energy (kWh)", "Energy", DC_JOULES, 3.6e6},
        {"energy (watt-hours)", "energy", DC_JOULES, 3600},
        {"Temperature (C)", "Temperature (C)", DC_NO_UNIT, 1},
        {"saved as", "saved as", DC_NO_UNIT, 1},
        {"input_h", "input_h", DC_NO_UNIT, 1},
        {"", "", DC_NO_UNIT, 1},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        dc_column_header header = dc_parse_column_header(dc_str_from_cstr(cases[i].text));
        assert_text(header.name, cases[i].name);
        assert_int_equal(header.unit.quantity, cases[i].quantity);
        assert_near(header.unit.scale, cases[i].scale, 1e-15 * cases[i].scale);
        assert_false(header.unit.is_ambiguous);
    }
    assert_true(dc_parse_column_header(dc_str_from_cstr("CURRENT (MA)")).unit.is_ambiguous);
}

static void test_cell_kind_and_value_are_parsed(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        char decimal_mark;
        dc_cell_kind kind;
        double number;
    } cases[] = {
        {"-1.5e-3", 0, DC_CELL_NUMBER, -1.5e-3},
        {"−.5", 0, DC_CELL_NUMBER, -0.5},
        {"0,125", 0, DC_CELL_NUMBER, 0.125},
        {"1,234", ',', DC_CELL_NUMBER, 1.234},
        {"1.234", 0, DC_CELL_NUMBER, 1.234},
        {"1,234E+02", 0, DC_CELL_NUMBER, 123.4},
        {"1,234.5", 0, DC_CELL_NUMBER, 1234.5},
        {"1.234.567,5", 0, DC_CELL_NUMBER, 1234567.5},
        {"1 234,5", 0, DC_CELL_NUMBER, 1234.5},
        {"208.36 W", 0, DC_CELL_NUMBER, 208.36},
        {"1,234", 0, DC_CELL_AMBIGUOUS},
        {"1,234", '.', DC_CELL_AMBIGUOUS},
        {"1.234", ',', DC_CELL_AMBIGUOUS},
        {"2019/08/23 14:54:47.25", 0, DC_CELL_DATE, 1566572087.25},
        {"20240229T120000.5Z", 0, DC_CELL_DATE, 1709208000.5},
        /* The date is cached, so change its day, month and year one at a time. */
        {"1970-01-01 00:00:00", 0, DC_CELL_DATE, 0},
        {"1970-01-02 00:00:00", 0, DC_CELL_DATE, 86400},
        {"1970-02-02 00:00:00", 0, DC_CELL_DATE, 2764800},
        {"1971-02-02 00:00:00", 0, DC_CELL_DATE, 34300800},
        {"1971-02-02 00:00:01", 0, DC_CELL_DATE, 34300801},
        {"1969-12-31 23:59:59", 0, DC_CELL_DATE, -1},
        {"2100-03-01 00:00:00", 0, DC_CELL_DATE, 4107542400},
        {"2024-02-29T13:30:00+01:30", 0, DC_CELL_DATE, 1709208000},
        {"01/02/2024 1:00:01 PM", 0, DC_CELL_DATE, 46801},
        {"00:01:02,5", 0, DC_CELL_DATE, 62.5},
        {"", 0, DC_CELL_MISSING},
        {"[N/A]", 0, DC_CELL_MISSING},
        {"NaN", 0, DC_CELL_MISSING},
        {"1.5e", 0, DC_CELL_TEXT},
        {"1e999", 0, DC_CELL_TEXT},
        {"1.2.3", 0, DC_CELL_TEXT},
        {"12 cats", 0, DC_CELL_TEXT},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        dc_cell_value value = dc_parse_cell(dc_str_from_cstr(cases[i].text), cases[i].decimal_mark);
        bool has_number = value.kind == DC_CELL_NUMBER || value.kind == DC_CELL_DATE;
        if (value.kind != cases[i].kind || (has_number && (double)value.number != cases[i].number))
            fail_msg("\"%s\": expected kind %d and %.17g, got kind %d and %.17Lg", cases[i].text,
                     cases[i].kind, cases[i].number, value.kind, value.number);
    }
}

static void check_timestamp(const char *text, double expected_s)
{
    dc_cell_value value = dc_parse_cell(dc_str_from_cstr(text), 0);
    if (value.kind != DC_CELL_DATE || (double)value.number != expected_s)
        fail_msg("\"%s\": expected %.3f s, got kind %d and %.3Lf", text, expected_s, value.kind,
                 value.number);
}

static void test_timestamp_spellings_yield_same_time(void **state)
{
    (void)state;
    static const char *const with_date[] = {
        "2025-03-04 08:15:00.5 EST",
        "2025-03-04 09:15:00.5 edt",
        "2025-03-04 14:15:00,5 CET",
        "2025-03-04 13:15:00.5 UTC",
        "2025-03-04 13:15:00.5 NPT",
        "2025-03-04 08:15:00.5 -0500 EST",
        "2025-03-04 18:45:00.5 UTC+05:30",
        "2025-03-04 14:15:00.5 GMT+1",
        "2025-03-04T14:15:00.5+01:00[Europe/Paris]",
        "2025-03-04 13:15:00.5 Etc/UTC",
        "2025-03-04 13:15:00:500",
        "2025-03-04_13-15-00.5",
        "[2025/3/4 1:15:00.5 p.m.]",
        "04.03.2025 13:15:00,5",
        "4-Mar-2025 13:15:00.5",
        "04-MAR-25 13:15:00.5",
        "2025-Mar-04 13:15:00.5",
        "04/Mar/2025:08:15:00.5 -0500",
        "March 4, 2025, 8:15:00.5 AM EST",
        "Tue, 04 Mar 2025 13:15:00.5 GMT",
        "Tue Mar  4 05:15:00.5 PST 2025",
        "Tue Mar 04 2025 08:15:00.5 GMT-0500 (Eastern Standard Time)",
    };
    static const char *const without_date[] = {
        "03/04/25 13:15:00.5", "13-04-2025 08:15:00.5 EST", "03-04 13:15:00.5",
        "Mar 4 13:15:00.5",    "0 days 13:15:00.5",         "795:00.5",
    };
    static const char *const invalid[] = {"2025-03-04", "13:15", "13:15:00 100", "13:15:00 idle",
                                          "1.5 131500", "Mar 4", "13:15:00 +1",  "13:15:00 12 mA"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(with_date); i++)
        check_timestamp(with_date[i], 1741094100.5);
    for (size_t i = 0; i < DC_ARRAY_SIZE(without_date); i++)
        check_timestamp(without_date[i], 47700.5);
    for (size_t i = 0; i < DC_ARRAY_SIZE(invalid); i++)
        if (dc_parse_cell(dc_str_from_cstr(invalid[i]), 0).kind != DC_CELL_TEXT)
            fail_msg("\"%s\": expected text", invalid[i]);
}

static decrest_status parse_table(fixture *f, const char *text, dc_table *table)
{
    return dc_table_parse(f->pool, "t.csv", dc_str_from_cstr(text), table, &f->err);
}

static void test_csv_variants_yield_same_table(void **state)
{
    fixture *f = *state;
    static const char *const variants[] = {
        "name,start (ms)\nconv,1.5\nrelu,2.25\n",
        "Name;Start_ms\r\nconv;1,5\r\nrelu;2,25",
        "name\tstart [ms]\rconv\t1.5\rrelu\t2.25\r",
        "name   start (ms)\n conv  1.5\n relu  2.25\n",
        "name | start/ms\nconv | 1.5\nrelu | 2.25\n",
        "\"name\",\"start (ms)\"\n\"conv\",\"1,5\"\n\"relu\",\"2,25\"\n",
        "Timings of run 7,\n,\n\nNAME,START (MS)\nconv,1.5\n,\n# later\nrelu,2.25\n\n",
        "sep=;\nname;start\n;ms\nconv;1,5\nrelu;2,25\n",
        "# name,start\nconv,1.5 ms\nrelu,2250 us\n",
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(variants); i++) {
        dc_table table;
        uint32_t name_column, start_column;
        double start_s;
        assert_ok(f, parse_table(f, variants[i], &table));
        assert_ok(f, dc_table_require_column(f->pool, &table, "layer name", &name_column, &f->err));
        assert_ok(f, dc_table_require_column(f->pool, &table, "start", &start_column, &f->err));
        assert_int_equal(table.rows.count, 2);
        assert_text(table.rows.items[1].cells[name_column], "relu");
        assert_ok(f, dc_table_parse_number(&table, &table.rows.items[1], start_column, &start_s,
                                           &f->err));
        assert_near(start_s, 2.25e-3, 1e-15);
    }
}

static void test_quoted_cell_may_contain_separator_and_line_break(void **state)
{
    fixture *f = *state;
    dc_table table;
    assert_ok(f, parse_table(f, "name,n\n\"a,\"\"b\"\"\nc\",1\n5\" disk,2\n", &table));
    assert_int_equal(table.rows.count, 2);
    assert_text(table.rows.items[0].cells[0], "a,\"b\"\nc");
    assert_text(table.rows.items[1].cells[0], "5\" disk");
    assert_int_equal(table.rows.items[1].line, 4);
}

static void test_errors_report_line_number(void **state)
{
    fixture *f = *state;
    static const char *const cases[][2] = {
        {"a;b\n1,234;7\n", "t.csv:2: column 1: \"1,234\" is ambiguous"},
        {"I (MA),b\n1,7\n", "\"I (MA)\" is ambiguous"},
        {"a,b\n\nabout 1,7\n2,7\n3,7\n", "t.csv:3: column 1: \"about 1\" is not a number"},
    };
    dc_table table;
    double number;
    uint32_t column;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        assert_ok(f, parse_table(f, cases[i][0], &table));
        assert_fails(f, dc_table_parse_number(&table, table.rows.items, 0, &number, &f->err),
                     DECREST_BAD_INPUT, cases[i][1]);
    }
    assert_fails(f, dc_table_require_column(f->pool, &table, "end stop", &column, &f->err),
                 DECREST_BAD_INPUT, "\"end\"; add or rename one (the headers are: \"a\", \"b\")");
    assert_fails(f, parse_table(f, "a,b\n1,2\n1,2,3\n1,2\n", &table), DECREST_BAD_INPUT,
                 "t.csv:3:");
}

static void test_named_first_row_without_number_is_data(void **state)
{
    fixture *f = *state;
    dc_table table;
    double number;
    assert_ok(f, parse_table(f, "name,peak\n,A\nlost,\nb,1.5\nc,2.5\n", &table));
    assert_text(table.rows.items[0].cells[0], "lost");
    assert_fails(f, dc_table_parse_number(&table, table.rows.items, 1, &number, &f->err),
                 DECREST_BAD_INPUT, "t.csv:3: column 2");
    assert_ok(f, parse_table(f, "time,peak,name\nRecording started\n0,1.5,b\n1,2.5,c\n", &table));
    assert_int_equal(table.rows.count, 2);
}

static void test_random_text_is_parsed_or_rejected(void **state)
{
    fixture *f = *state;
    static const char alphabet[] = "0123456789,,;;..\t \n\n\r\"#(mA)e-:|";
    while (next_seed(f, 2000)) {
        size_t size = dc_random_below(&f->random, 60);
        char *text = DC_NEW(f->pool, char, size);
        for (size_t i = 0; i < size; i++)
            text[i] = alphabet[dc_random_below(&f->random, sizeof alphabet - 1)];
        dc_table table;
        if (dc_table_parse(f->pool, "t.csv", (dc_str){text, size}, &table, &f->err) != DECREST_OK) {
            assert_memory_equal(f->err.message, "t.csv:", strlen("t.csv:"));
        } else if (table.format.body.size) {
            assert_greater_than(table.rows.count, 0);
            assert_int_equal(table.rows.items[0].line, table.format.body_line);
        }
    }
}

static void test_units_row_may_have_other_text(void **state)
{
    fixture *f = *state;
    static const char *const texts[] = {
        "name,start,end\nunit,us,us\nconv,0,5\nrelu,5,7\n",
        "name,start,end\n,us,us,since boot\nconv,0,5\nrelu,5,7\n",
        "name,start,end,note\n,us,us,optional\nconv,0,5,a\nrelu,5,7,b\n",
        "name,start,end,run\ntext,us,us,count\nconv,0,5,1\nrelu,5,7,1\n",
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(texts); i++) {
        dc_table table;
        assert_ok(f, dc_table_parse(f->pool, "t.csv", dc_str_from_cstr(texts[i]), &table, &f->err));
        assert_int_equal(table.rows.count, 2);
        assert_int_equal(dc_csv_find_column(&table.format, "end"), 2);
        assert_near(table.format.columns.items[2].unit.scale, 1e-6, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_units_row_may_have_other_text),
        TEST(test_header_is_split_into_name_and_unit),
        TEST(test_cell_kind_and_value_are_parsed),
        TEST(test_timestamp_spellings_yield_same_time),
        TEST(test_csv_variants_yield_same_table),
        TEST(test_quoted_cell_may_contain_separator_and_line_break),
        TEST(test_errors_report_line_number),
        TEST(test_named_first_row_without_number_is_data),
        TEST(test_random_text_is_parsed_or_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
