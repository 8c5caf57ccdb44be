/* The sensor back ends that read Linux's sysfs, on fake trees in the directory "sys". A unit is the
 * CPU, GPU or NPU. `on_mains` means that external power supplies the device, `percent` is the
 * battery's state of charge, and `draw_w` its discharge power. DECREST_UNSURE and NAN mean unknown.
 */
#include "support.h"

#include "base/clock.h"
#include "base/directory.h"
#include "sensors/sensors.h"

#include <stdio.h>

#define SUPPLY "class/power_supply/"
#define ZONE "class/thermal/thermal_zone"
#define RAPL "class/powercap/intel-rapl"

/* Writes attribute files under sys/`prefix`. `description` has the form
 * "DIRECTORY name=value name=value; DIRECTORY ...". A "~" in a value stands for a space. */
static void write_tree(fixture *f, const char *prefix, const char *description)
{
    for (dc_str remaining = dc_str_from_cstr(description); remaining.size;) {
        dc_str files = dc_str_trim(dc_str_consume_token(&remaining, ';'));
        dc_str directory = dc_str_consume_token(&files, ' ');
        while (files.size) {
            dc_str value = dc_str_consume_token(&files, ' ');
            dc_str name = dc_str_consume_token(&value, '=');
            char *text = dc_format(f->pool, "%.*s\n", DC_STR_ARG(value));
            for (char *tilde = strchr(text, '~'); tilde; tilde = strchr(tilde, '~'))
                *tilde = ' ';
            write_test_file(f,
                            dc_format(f->pool, "sys/%s%.*s/%.*s", prefix, DC_STR_ARG(directory),
                                      DC_STR_ARG(name)),
                            dc_str_from_cstr(text));
        }
    }
}

/* `trip_points` has the form "passive=95000 critical=115000", in millidegrees. */
static void write_zone(fixture *f, int zone_index, const char *type, int millidegrees,
                       const char *trip_points)
{
    write_tree(f, ZONE, dc_format(f->pool, "%d type=%s temp=%d", zone_index, type, millidegrees));
    dc_str remaining = dc_str_from_cstr(trip_points);
    for (int i = 0; remaining.size; i++) {
        dc_str temperature = dc_str_consume_token(&remaining, ' ');
        dc_str trip_type = dc_str_consume_token(&temperature, '=');
        write_tree(f, ZONE,
                   dc_format(f->pool, "%d trip_point_%d_type=%.*s trip_point_%d_temp=%.*s",
                             zone_index, i, DC_STR_ARG(trip_type), i, DC_STR_ARG(temperature)));
    }
}

static dc_sensors *open_sensors(fixture *f)
{
    dc_sensors *sensors;
    assert_ok(f, dc_directory_create(f->pool, "sys", &f->err));
    assert_ok(f, dc_sensors_open(f->pool, "sys", &sensors, &f->err));
    return sensors;
}

static decrest_conditions read_sensors_once(fixture *f)
{
    decrest_conditions conditions;
    assert_ok(f, decrest_conditions_read("sys", &conditions, &f->err));
    return conditions;
}

static decrest_conditions poll_sensors(dc_sensors *sensors, double now_s)
{
    return *decrest_readings_conditions(dc_sensors_read(sensors, now_s));
}

static bool is_close_or_both_nan(double actual, double expected)
{
    return isnan(expected) ? isnan(actual) : fabs(actual - expected) < 5e-3;
}

static void check_reading(double actual, double expected, int line)
{
    if (!is_close_or_both_nan(actual, expected))
        fail_at(__FILE__, line, "expected %g, got %g", expected, actual);
}

/* `expected` is NAN for an unknown value. */
#define assert_reading(actual, expected) check_reading(actual, expected, __LINE__)
#define assert_unit_temperature(unit, expected_c, expected_trip_c)                                 \
    do {                                                                                           \
        assert_near((unit).temperature_c, expected_c, 0);                                          \
        assert_near((unit).trip_c, expected_trip_c, 0);                                            \
    } while (0)

#define AC(online) "AC type=Mains online=" #online ";"
#define BAT "BAT0 type=Battery "
#define DISCHARGING BAT "status=Discharging "

static const struct {
    const char *tree;
    decrest_answer on_mains, has_battery;
    double percent, draw_w;
} supply_cases[] = {
    /* Recorded from real devices: a Lenovo, an ASUS 1005P, an AXP288 tablet, a Pixel 3a and a
       mouse. */
    {AC(0) DISCHARGING "capacity=98 energy_now=49450000 energy_full=50060000 "
                       "energy_full_design=47520000 power_now=4830000 voltage_now=12229000",
     DECREST_NO, DECREST_YES, 98, 4.83},
    {DISCHARGING "charge_now=3562000 charge_full=3998000 current_now=620000 voltage_now=11960000",
     DECREST_NO, DECREST_YES, 89.095, 7.415},
    {DISCHARGING "capacity=75 charge_now=4816448 charge_full=6404944 current_now=-928000 "
                 "voltage_now=3872000",
     DECREST_NO, DECREST_YES, 75, 3.593},
    {"battery type=Battery status=Not~charging capacity=44 voltage_now=3815175 current_now=976 "
     "temp=313 voltage_qnovo=-22",
     DECREST_YES, DECREST_YES, 44, 0},
    {DISCHARGING
     "capacity=30; hidpp type=Battery scope=Device online=1 status=Charging capacity=99",
     DECREST_NO, DECREST_YES, 30, NAN},

    {AC(1) "hidpp type=Battery scope=Device status=Discharging capacity=5", DECREST_YES, DECREST_NO,
     NAN, NAN},
    {DISCHARGING "energy_now=20000000 energy_full=50000000 power_now=-6500000", DECREST_NO,
     DECREST_YES, 40, 6.5},
    {DISCHARGING "energy_now=20000000 energy_full=0", DECREST_NO, DECREST_YES, NAN, NAN},
    {DISCHARGING "energy_now=2000000 charge_full=4000000", DECREST_NO, DECREST_YES, NAN, NAN},
    {DISCHARGING "capacity=0 power_now=0", DECREST_NO, DECREST_YES, 0, NAN},
    {DISCHARGING "capacity=104 power_now=655350000", DECREST_NO, DECREST_YES, 100, NAN},
    {DISCHARGING "capacity=5O power_now=1e6", DECREST_NO, DECREST_YES, NAN, NAN},
    {DISCHARGING "power_now=0 current_now=-500000 voltage_now=4000000", DECREST_NO, DECREST_YES,
     NAN, 2},
    {AC(1) BAT "status=Not~charging capacity=80 power_now=0", DECREST_YES, DECREST_YES, 80, 0},
    {AC(0) BAT "status=Not~charging power_now=3000000", DECREST_NO, DECREST_YES, NAN, 3},

    {AC(2) BAT "status=Unknown power_now=9000000", DECREST_YES, DECREST_YES, NAN, NAN},
    {AC(0) BAT "status=Charging power_now=20000000", DECREST_YES, DECREST_YES, NAN, -20},
    {BAT "status=Unknown capacity=50", DECREST_UNSURE, DECREST_YES, 50, NAN},
    {AC(1) BAT "present=0 capacity=0", DECREST_YES, DECREST_NO, NAN, NAN},
    {"BAT0 capacity=9", DECREST_UNSURE, DECREST_UNSURE, NAN, NAN},

    /* An adapter reads online while the battery discharges. */
    {AC(1) DISCHARGING "power_now=9000000", DECREST_NO, DECREST_YES, NAN, 9},
    {AC(0) "usb type=USB online=1;" DISCHARGING
           "capacity=70 current_now=-400000 voltage_now=4000000",
     DECREST_NO, DECREST_YES, 70, 1.6},
    {AC(1) DISCHARGING "capacity=6", DECREST_NO, DECREST_YES, 6, NAN},
    {AC(1) DISCHARGING "capacity=80 power_now=0", DECREST_YES, DECREST_YES, 80, 0},
    {AC(1) BAT "status=Charging capacity=6 power_now=9000000", DECREST_YES, DECREST_YES, 6, -9},

    /* power_now contradicts current_now x voltage_now. */
    {DISCHARGING "power_now=70000000 current_now=-500000 voltage_now=3600000", DECREST_NO,
     DECREST_YES, NAN, 1.8},
    {DISCHARGING "power_now=200000 current_now=1000000 voltage_now=12000000", DECREST_NO,
     DECREST_YES, NAN, 12},
    {DISCHARGING "power_now=5000000 current_now=0 voltage_now=12000000", DECREST_NO, DECREST_YES,
     NAN, 5},

    /* Milli-units instead of micro-units. */
    {DISCHARGING "current_now=-750 voltage_now=4000", DECREST_NO, DECREST_YES, NAN, 3},
    {DISCHARGING "current_now=-750000 voltage_now=4000", DECREST_NO, DECREST_YES, NAN, 3},
    {DISCHARGING "current_now=-750 voltage_now=4000000", DECREST_NO, DECREST_YES, NAN, NAN},
    {DISCHARGING "current_now=6000 voltage_now=12000000 power_now=70000000", DECREST_NO,
     DECREST_YES, NAN, NAN},
    {DISCHARGING "power_now=7500", DECREST_NO, DECREST_YES, NAN, NAN},

    /* Several batteries. */
    {BAT "status=Not~charging capacity=100 energy_now=20000000 energy_full=20000000;"
         "BAT1 type=Battery status=Discharging capacity=10 energy_now=8000000 "
         "energy_full=80000000 power_now=7000000",
     DECREST_NO, DECREST_YES, 28, 7},
    {DISCHARGING "energy_now=10000000 energy_full=10000000 power_now=1000000;"
                 "BAT1 type=Battery status=Discharging charge_now=0 charge_full=3000000 "
                 "voltage_now=10000000 current_now=200000",
     DECREST_NO, DECREST_YES, 25, 3},
    {DISCHARGING "capacity=60; BAT1 type=Battery capacity=20", DECREST_NO, DECREST_YES, 40, NAN},
    {DISCHARGING "capacity=60; BAT1 type=Battery energy_now=0 energy_full=0", DECREST_NO,
     DECREST_YES, 60, NAN},
    {"battery type=Battery status=Discharging capacity=50 power_now=2000000;"
     "maxfg type=Battery status=Discharging capacity=52 power_now=2000000",
     DECREST_NO, DECREST_YES, 50, 2},
};

static void test_read_reports_mains_charge_and_draw(void **state)
{
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(supply_cases); i++) {
        dc_directory_remove("sys");
        write_tree(f, SUPPLY, supply_cases[i].tree);
        decrest_conditions conditions = read_sensors_once(f);
        if (conditions.on_mains != supply_cases[i].on_mains ||
            conditions.has_battery != supply_cases[i].has_battery ||
            !is_close_or_both_nan(conditions.battery.percent, supply_cases[i].percent) ||
            !is_close_or_both_nan(conditions.battery.draw_w, supply_cases[i].draw_w))
            fail_at(__FILE__, __LINE__, "%s: got %d, %d, %g%%, %g W", supply_cases[i].tree,
                    conditions.on_mains, conditions.has_battery, conditions.battery.percent,
                    conditions.battery.draw_w);
    }
}

static void test_empty_supply_directory_is_mains_and_missing_directory_is_unknown(void **state)
{
    fixture *f = *state;
    dc_sensors *sensors = open_sensors(f);
    decrest_conditions conditions = poll_sensors(sensors, dc_now_s());
    assert_int_equal(conditions.on_mains, DECREST_UNSURE);
    assert_int_equal(conditions.has_battery, DECREST_UNSURE);
    assert_ok(f, dc_directory_create(f->pool, "sys/" SUPPLY, &f->err));
    conditions = poll_sensors(sensors, dc_now_s());
    assert_int_equal(conditions.on_mains, DECREST_YES);
    assert_int_equal(conditions.has_battery, DECREST_NO);
}

static void test_resistance_is_read_or_derived_from_voltage_drop(void **state)
{
    fixture *f = *state;
    write_tree(f, SUPPLY,
               DISCHARGING "current_now=-928000 voltage_now=3872000 voltage_ocv=3942000 temp=-52");
    decrest_battery battery = read_sensors_once(f).battery;
    assert_near(battery.resistance_ohm, 0.0754, 1e-4);
    assert_reading(battery.open_circuit_v, 3.942);
    assert_reading(battery.temperature_c, -5.2);
    write_tree(f, SUPPLY, "BAT0 current_now=-9000");
    assert_reading(read_sensors_once(f).battery.resistance_ohm, NAN);
    write_tree(f, SUPPLY, "BAT0 internal_resistance=160000");
    assert_reading(read_sensors_once(f).battery.resistance_ohm, 0.16);
}

static void test_voltages_are_converted_from_millivolts_or_unknown(void **state)
{
    fixture *f = *state;
    static const struct {
        int reported_value;
        double voltage_v;
    } cases[] = {{3850000, 3.85}, {3850, 3.85},  {16800, 16.8},
                 {4, NAN},        {385000, NAN}, {INT32_MAX, NAN}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        write_tree(f, SUPPLY,
                   dc_format(f->pool,
                             DISCHARGING "voltage_now=%d voltage_ocv=%d internal_resistance=150",
                             cases[i].reported_value, cases[i].reported_value));
        decrest_battery battery = read_sensors_once(f).battery;
        assert_reading(battery.voltage_v, cases[i].voltage_v);
        assert_reading(battery.open_circuit_v, cases[i].voltage_v);
        assert_reading(battery.resistance_ohm, NAN); /* milliohms */
    }
}

static void test_threshold_zones_are_not_read_as_temperatures(void **state)
{
    fixture *f = *state;
    write_zone(f, 0, "cpu-0-0-0", 37000, "passive=105000");
    write_zone(f, 1, "cpu-hw-trip-0", 95000, "passive=95000");
    write_zone(f, 2, "cpu-hw-trip-1", 105000, "");
    write_zone(f, 3, "gpu_threshold", 100000, "");
    write_zone(f, 4, "skin-limit", 45000, "passive=45000");
    decrest_conditions conditions = read_sensors_once(f);
    assert_unit_temperature(conditions.units[DECREST_CPU], 37, 105);
    assert_reading(conditions.units[DECREST_GPU].temperature_c, NAN);
    assert_reading(conditions.board.temperature_c, NAN);
}

static void test_lowest_trip_point_is_retained_when_system_raises_it(void **state)
{
    fixture *f = *state;
    write_zone(f, 0, "skin-msm-therm", 40000, "passive=125000 passive=48000");
    dc_sensors *sensors = open_sensors(f);
    assert_reading(poll_sensors(sensors, 0).board.trip_c, 48);
    write_zone(f, 0, "skin-msm-therm", 51000, "passive=125000 passive=60000");
    for (int minute = 1; minute <= 3; minute++)
        assert_reading(poll_sensors(sensors, 61.0 * minute).board.trip_c, 48);

    /* Another sensor with the same zone number does not inherit it. */
    write_zone(f, 0, "quiet-therm", 51000, "passive=125000 passive=60000");
    assert_reading(poll_sensors(sensors, 300).board.trip_c, 60);
}

static void test_draw_is_unknown_until_settled_after_unplugging(void **state)
{
    fixture *f = *state;
    dc_sensors *sensors = open_sensors(f);
    write_tree(f, SUPPLY, AC(1) BAT "status=Charging power_now=45000000");
    assert_reading(poll_sensors(sensors, 0).battery.draw_w, -45);
    write_tree(f, SUPPLY, AC(0) DISCHARGING);
    decrest_conditions conditions = poll_sensors(sensors, 1);
    assert_int_equal(conditions.on_mains, DECREST_NO);
    assert_reading(conditions.battery.draw_w, NAN);
    assert_reading(poll_sensors(sensors, 6).battery.draw_w, 45);
}

static void test_each_unit_selects_zone_nearest_to_trip_point(void **state)
{
    fixture *f = *state;
    write_zone(f, 0, "battery", 31000, "");
    write_zone(f, 1, "cpu-0-0-0-thermal", 80000, "critical=115000 passive=110000");
    write_zone(f, 2, "cpu-1-0-0-thermal", 70000, "critical=115000 active=50000 passive=95000");
    write_zone(f, 3, "gpuss-0-thermal", 60000, "critical=115000 hot=90000");
    write_zone(f, 4, "nsphvx-0-thermal", 66000, "critical=115000");
    write_zone(f, 10, "nsphmx-3-thermal", 72000, "critical=115000");
    write_zone(f, 11, "quiet-thermal", 41000, "passive=50000 passive=43000 passive=46000");
    write_zone(f, 12, "xo-therm", 48000, "");
    write_zone(f, 13, "pm8550-ibat-lvl0", 150000, "passive=160000");
    decrest_readings *readings;
    assert_ok(f, decrest_readings_take("sys", &readings, &f->err));
    const decrest_conditions *conditions = decrest_readings_conditions(readings);
    const decrest_unit_conditions *units = conditions->units;
    assert_unit_temperature(units[DECREST_CPU], 70, 95);
    assert_unit_temperature(units[DECREST_GPU], 60, 90);
    assert_unit_temperature(units[DECREST_NPU], 72, 115);
    assert_unit_temperature(conditions->board, 41, 43);
    assert_near(conditions->battery.temperature_c, 31, 0);
    assert_string_equal(decrest_readings_source(readings, &units[DECREST_NPU].temperature_c),
                        "sys/" ZONE "10 (nsphmx-3-thermal)");
    assert_null(decrest_readings_source(readings, &units[DECREST_NPU].load));
    assert_null(decrest_readings_source(readings, f));
    decrest_free(readings);
}

static void test_round_robin_finds_hottest_zone_and_keeps_polling_it(void **state)
{
    fixture *f = *state;
    enum { ZONE_COUNT = 26, POLLS_PER_CYCLE = 5 }; /* 6 zones per poll */
    for (int i = 0; i < ZONE_COUNT; i++)
        write_zone(f, i, "cpu", 40000 + i, "passive=95000");
    dc_sensors *sensors = open_sensors(f);
    assert_near(poll_sensors(sensors, 0).units[DECREST_CPU].temperature_c, 40.025, 1e-9);
    for (int hot_index = 0; hot_index < ZONE_COUNT; hot_index++) {
        write_zone(f, hot_index, "cpu", 80000, "");
        for (int i = 1; i < POLLS_PER_CYCLE; i++)
            poll_sensors(sensors, 0);
        for (int i = 0; i < POLLS_PER_CYCLE + hot_index % 3; i++)
            assert_reading(poll_sensors(sensors, 0).units[DECREST_CPU].temperature_c, 80);
        write_zone(f, hot_index, "cpu", 40000, "");
    }
}

static void test_unreadable_zones_and_placeholder_trip_points_are_ignored(void **state)
{
    fixture *f = *state;
    write_zone(f, 0, "x86_pkg_temp", 55000, "passive=-32768000 passive=-274000 passive=0");
    write_zone(f, 1, "nsp0", -273000, "passive=95000");
    write_zone(f, 2, "gpu0", 0, "passive=5000");

    /* On a directory, open succeeds and read fails, as for a zone that returns ENODATA. */
    write_tree(f, ZONE, "3 type=cpu0 temp/entry=1 trip_point_0_type=hot trip_point_0_temp=60000");
    write_tree(f, ZONE, "4 type=cpu1");
    create_fifo("sys/" ZONE "4/temp");
    decrest_conditions conditions = read_sensors_once(f);
    assert_near(conditions.units[DECREST_CPU].temperature_c, 55, 0);
    assert_reading(conditions.units[DECREST_CPU].trip_c, NAN);
    assert_near(conditions.units[DECREST_GPU].temperature_c, 0, 0);
    assert_reading(conditions.units[DECREST_GPU].trip_c, NAN);
    assert_reading(conditions.units[DECREST_NPU].temperature_c, NAN);
}

static void test_read_reports_hwmon_and_can_skip_gpu(void **state)
{
    fixture *f = *state;
    write_zone(f, 0, "x86_pkg_temp", 64000, "");
    write_tree(f, "class/hwmon/hwmon",
               "0 name=nvme temp1_input=84000 temp1_crit=85000;"
               "1 name=coretemp temp1_input=62000 temp1_max=80000 temp1_crit=100000;"
               "2 name=amdgpu temp1_input=60000 temp1_crit=100000 temp2_input=78000 "
               "temp2_crit=110000 power1_average=35000000 energy1_input=7000000");
    write_tree(f, "class/drm/card", "0/device gpu_busy_percent=3; 1/device gpu_busy_percent=40");
    dc_sensors *sensors = open_sensors(f);
    decrest_conditions conditions = poll_sensors(sensors, dc_now_s());
    const decrest_unit_conditions *cpu = &conditions.units[DECREST_CPU],
                                  *gpu = &conditions.units[DECREST_GPU];
    assert_unit_temperature(*cpu, 64, 100);
    assert_unit_temperature(*gpu, 78, 110);
    assert_reading(gpu->load, 0.4);
    assert_near(gpu->power_w, 35, 0);
    assert_near(gpu->energy_j, 7, 0);
    assert_reading(conditions.board.temperature_c, NAN);

    dc_sensors_set_skip_gpu(sensors, true);
    conditions = poll_sensors(sensors, dc_now_s());
    assert_reading(gpu->temperature_c, NAN);
    assert_reading(gpu->load, NAN);
    assert_near(conditions.units[DECREST_CPU].temperature_c, 64, 0);
}

static void test_read_reports_adreno_utilization_and_platform_profile(void **state)
{
    fixture *f = *state;
    const struct {
        const char *gpubusy, *profile;
        double load;
        decrest_answer saves_power;
    } cases[] = {
        {"~250000~1000000", "low-power", 0.25, DECREST_YES},
        {"~~~~~~0~~~~~~~0", "balanced", 0, DECREST_NO},
        {"7", "custom", NAN, DECREST_UNSURE},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        write_tree(f, "",
                   dc_format(f->pool,
                             "class/kgsl/kgsl-3d0 gpubusy=%s; firmware/acpi platform_profile=%s",
                             cases[i].gpubusy, cases[i].profile));
        decrest_conditions conditions = read_sensors_once(f);
        assert_reading(conditions.units[DECREST_GPU].load, cases[i].load);
        assert_int_equal(conditions.saves_power, cases[i].saves_power);
    }
}

static void test_energy_accumulates_across_wraparound_reset_and_rediscovery(void **state)
{
    fixture *f = *state;
    write_tree(f, RAPL,
               ":0 name=package-0 max_energy_range_uj=262143328850; :0:0 name=core energy_uj=1;"
               "-mmio:0 name=package-0");
    const struct {
        double time_s;
        const char *counter_uj;
        double energy_j, power_w;
    } steps[] = {
        {0, "262130328850", 0, NAN}, {1, "262140328850", 10, 10}, {3, "9000000", 22, 6},
        {4, "", NAN, NAN},           {83, "169000000", 182, 2},   {84, "1000000", 182, NAN},
        {85, "4000000", 185, 3},
    };
    dc_sensors *sensors = open_sensors(f);
    for (size_t i = 0; i < DC_ARRAY_SIZE(steps); i++) {
        write_tree(f, RAPL,
                   dc_format(f->pool, ":0 energy_uj=%s; -mmio:0 energy_uj=%s", steps[i].counter_uj,
                             steps[i].counter_uj));
        decrest_unit_conditions cpu = poll_sensors(sensors, steps[i].time_s).units[DECREST_CPU];
        assert_reading(cpu.energy_j, steps[i].energy_j);
        assert_reading(cpu.power_w, steps[i].power_w);
    }
}

static void test_read_detects_sysfs_changes(void **state)
{
    fixture *f = *state;
    write_tree(f, SUPPLY, DISCHARGING "capacity=50 next=29");
    write_zone(f, 0, "nsp0", 50000, "passive=95000");
    dc_sensors *sensors = open_sensors(f);
    assert_reading(poll_sensors(sensors, 0).battery.percent, 50);
    assert_true(dc_system_rename("sys/" SUPPLY "BAT0/next", "sys/" SUPPLY "BAT0/capacity"));
    assert_reading(poll_sensors(sensors, 1).battery.percent, 29);
    write_tree(f, SUPPLY, "usb type=USB online=1");
    assert_int_equal(poll_sensors(sensors, 2).on_mains, DECREST_YES);
    dc_directory_remove("sys/" SUPPLY "usb");
    assert_int_equal(poll_sensors(sensors, 3).on_mains, DECREST_NO);

    /* A zone's files appear after its directory. */
    assert_true(dc_system_create_directory("sys/" ZONE "1"));
    poll_sensors(sensors, 4);
    write_zone(f, 1, "gpu0", 61000, "");
    assert_reading(poll_sensors(sensors, 5).units[DECREST_GPU].temperature_c, 61);

    /* A different sensor reuses a zone's number. */
    dc_system_remove("sys/" ZONE "1/temp");
    assert_reading(poll_sensors(sensors, 6).units[DECREST_GPU].temperature_c, NAN);
    write_zone(f, 1, "cpu0", 62000, "");
    assert_reading(poll_sensors(sensors, 7).units[DECREST_CPU].temperature_c, 62);

    /* Only periodic discovery detects a changed trip point. */
    write_zone(f, 0, "nsp0", 50000, "passive=80000");
    assert_reading(poll_sensors(sensors, 8).units[DECREST_NPU].trip_c, 95);
    assert_reading(poll_sensors(sensors, 70).units[DECREST_NPU].trip_c, 80);
}

static void test_polling_and_discovery_leak_no_memory_or_descriptors(void **state)
{
    fixture *f = *state;
    write_tree(f, SUPPLY, AC(0) DISCHARGING "capacity=50");
    write_zone(f, 0, "nsp0", 50000, "passive=95000");
    dc_sensors *sensors = open_sensors(f);
    int initial_file_count = count_open_files();
    size_t baseline_heap_bytes = 0;
    for (int i = 0; i < 2000; i++) {
        assert_reading(poll_sensors(sensors, 40.0 * i).battery.percent, 50);
        if (i == 100)
            baseline_heap_bytes = get_heap_bytes();
    }
    assert_at_most(get_heap_bytes(), baseline_heap_bytes + 4096);
    assert_int_equal(count_open_files(), initial_file_count);
}

static void test_sysfs_path_must_be_a_directory(void **state)
{
    fixture *f = *state;
    decrest_conditions conditions;
    assert_fails(f, decrest_conditions_read("sys", &conditions, &f->err), DECREST_IO,
                 "no such directory");
    assert_reading(conditions.battery.percent, NAN);
    assert_fails(
        f, decrest_conditions_read(write_test_file(f, "sys", BYTES("")), &conditions, &f->err),
        DECREST_IO, "not a directory");
}

static void test_qualcomm_zones_replace_an_unreadable_battery(void **state)
{
    fixture *f = *state;
    write_tree(f, SUPPLY, "battery other=1");
    write_zone(f, 1, "socd", 88, "passive=100 passive=90 passive=95");
    write_zone(f, 2, "vbat", 3650, "passive=2800");
    write_zone(f, 3, "battery", 31000, "");
    decrest_conditions conditions = read_sensors_once(f);
    assert_int_equal(conditions.has_battery, DECREST_YES);
    assert_int_equal(conditions.on_mains, DECREST_UNSURE);
    assert_reading(conditions.battery.percent, 12);
    assert_reading(conditions.battery.voltage_v, 3.65);
    assert_reading(conditions.battery.temperature_c, 31);
    assert_reading(conditions.throttling.threshold_percent, 10);

    write_tree(f, SUPPLY, "battery type=Battery capacity=13 voltage_now=3671000");
    conditions = read_sensors_once(f);
    assert_reading(conditions.battery.percent, 13);
    assert_reading(conditions.battery.voltage_v, 3.671);
}

static void test_qualcomm_zones_that_read_zero_are_unknown(void **state)
{
    fixture *f = *state;
    write_zone(f, 1, "socd", 0, "passive=100");
    write_zone(f, 2, "vbat", 0, "");
    decrest_conditions conditions = read_sensors_once(f);
    assert_int_equal(conditions.has_battery, DECREST_UNSURE);
    assert_reading(conditions.battery.percent, NAN);
    assert_reading(conditions.battery.voltage_v, NAN);
    assert_reading(conditions.throttling.threshold_percent, NAN);
}

static void test_cooling_state_is_the_highest_of_the_npu(void **state)
{
    fixture *f = *state;
    write_tree(f, "class/thermal/cooling_device", "0 type=gpu cur_state=9");
    assert_reading(read_sensors_once(f).throttling.npu_cooling_state, NAN);
    write_tree(f, "class/thermal/cooling_device", "1 type=cdsp_hw cur_state=0");
    assert_reading(read_sensors_once(f).throttling.npu_cooling_state, 0);
    write_tree(f, "class/thermal/cooling_device", "2 type=cdsp cur_state=4");
    assert_reading(read_sensors_once(f).throttling.npu_cooling_state, 4);
}

static void test_bcl_interrupts_are_summed_over_levels_and_cpus(void **state)
{
    fixture *f = *state;
    const char *table = "      CPU0  CPU1\n";
    for (int i = 0; i < 100; i++)
        table = dc_format(f->pool, "%s%3d:  77  88   GICv3  27 Level   arch_timer\n", table, i);
    write_test_file(f, "sys/proc/interrupts", dc_str_from_cstr(table));
    dc_sensors *sensors = open_sensors(f);
    assert_reading(poll_sensors(sensors, 0).throttling.bcl_interrupt_count, NAN);

    for (int i = 0; i < 100; i++) /* some of these lines span two reads */
        table = dc_format(f->pool, "%s%d:  1  2  pmic_arb 744 Edge  bcl-lvl%d\n", table, i, i % 3);
    table = dc_format(f->pool, "%sErr: 5\n9: 10 20 200f000.spmi 7 Edge bcl-vbat-lvl0", table);
    write_test_file(f, "sys/proc/interrupts", dc_str_from_cstr(table));
    assert_reading(poll_sensors(sensors, 60).throttling.bcl_interrupt_count, 330);
    write_test_file(f, "sys/proc/interrupts", BYTES("1: 0 0 pmic_arb 7 Edge bcl-lvl0\r\n"));
    assert_reading(poll_sensors(sensors, 61).throttling.bcl_interrupt_count, 0);
}

static void test_merge_prefers_known_overrides(void **state)
{
    (void)state;
    const decrest_unit_conditions unit = {
        .temperature_c = 1, .trip_c = 2, .load = 3, .power_w = 4, .energy_j = 5};
    const decrest_conditions all_unknown = decrest_conditions_unknown();
    const decrest_conditions all_known = {
        .on_mains = DECREST_NO,
        .has_battery = DECREST_YES,
        .saves_power = DECREST_NO,
        .battery = {.percent = 1,
                    .voltage_v = 2,
                    .open_circuit_v = 3,
                    .resistance_ohm = 4,
                    .temperature_c = 5,
                    .draw_w = 6},
        .units = {unit, unit, unit},
        .board = unit,
        .thermal_headroom = 0.5,
        .throttling = {.npu_cooling_state = 1, .bcl_interrupt_count = 2, .threshold_percent = 3},
    };
    /* The answers and the doubles are compared separately, to skip the padding between them. */
    const size_t doubles_offset = offsetof(decrest_conditions, battery);
    for (int i = 0; i < 2; i++) {
        decrest_conditions merged_conditions =
            decrest_conditions_merge(i ? &all_known : &all_unknown, i ? &all_unknown : &all_known);
        assert_memory_equal(&merged_conditions, &all_known, 3 * sizeof(decrest_answer));
        assert_memory_equal((char *)&merged_conditions + doubles_offset,
                            (const char *)&all_known + doubles_offset,
                            sizeof all_known - doubles_offset);
    }

    decrest_conditions overrides = all_unknown, sensor_values = all_unknown;
    overrides.battery.percent = 0;
    overrides.battery.voltage_v = INFINITY; /* ignored, or it would corrupt every running mean */
    decrest_conditions merged_conditions = decrest_conditions_merge(&all_known, &overrides);
    assert_near(merged_conditions.battery.percent, 0, 0);
    assert_near(merged_conditions.battery.voltage_v, 2, 0);
    sensor_values.on_mains = DECREST_YES;
    sensor_values.has_battery = DECREST_NO;
    merged_conditions = decrest_conditions_merge(&sensor_values, &overrides);
    assert_int_equal(merged_conditions.has_battery, DECREST_YES);
    assert_int_equal(merged_conditions.on_mains, DECREST_UNSURE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_read_reports_mains_charge_and_draw),
        TEST(test_empty_supply_directory_is_mains_and_missing_directory_is_unknown),
        TEST(test_resistance_is_read_or_derived_from_voltage_drop),
        TEST(test_voltages_are_converted_from_millivolts_or_unknown),
        TEST(test_threshold_zones_are_not_read_as_temperatures),
        TEST(test_lowest_trip_point_is_retained_when_system_raises_it),
        TEST(test_draw_is_unknown_until_settled_after_unplugging),
        TEST(test_each_unit_selects_zone_nearest_to_trip_point),
        TEST(test_round_robin_finds_hottest_zone_and_keeps_polling_it),
        TEST(test_unreadable_zones_and_placeholder_trip_points_are_ignored),
        TEST(test_read_reports_hwmon_and_can_skip_gpu),
        TEST(test_read_reports_adreno_utilization_and_platform_profile),
        TEST(test_energy_accumulates_across_wraparound_reset_and_rediscovery),
        TEST(test_read_detects_sysfs_changes),
        TEST(test_polling_and_discovery_leak_no_memory_or_descriptors),
        TEST(test_sysfs_path_must_be_a_directory),
        TEST(test_qualcomm_zones_replace_an_unreadable_battery),
        TEST(test_qualcomm_zones_that_read_zero_are_unknown),
        TEST(test_cooling_state_is_the_highest_of_the_npu),
        TEST(test_bcl_interrupts_are_summed_over_levels_and_cpus),
        TEST(test_merge_prefers_known_overrides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
