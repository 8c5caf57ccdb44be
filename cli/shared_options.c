#include "shared_options.h"

#include "observer.h"

static decrest_target target;

const cli_option_group cli_target_group = {
    "Compiler options",
    (const cli_option[]){
        {.flag = "--soc",
         .value_name = "SOC",
         .help = "compile for this SoC, such as sm8650, \"8 Gen 3\" or 57; repeatable or "
                 "comma-separated (default: sm8650)",
         .field = "socs",
         .list = &target.socs,
         .is_comma_separated = true},
        {.flag = "--dim",
         .value_name = "NAME=N",
         .help = "the size of a dynamic dimension; repeatable",
         .field = "dims",
         .list = &target.dims},
        {.flag = "--qnn-lib",
         .value_name = "PATH",
         .help =
             "the libQnnHtp.so that your app ships, or its directory (default: onnxruntime-qnn's)",
         .field = "qnn_library",
         .string = &target.qnn_library},
        {.flag = "--qnn-option",
         .value_name = "KEY=VALUE",
         .help = "an option that your app passes to the QNN execution provider; repeatable",
         .field = "qnn_options",
         .list = &target.qnn_options},
        {.flag = "--device",
         .value_name = "FILE",
         .help = "the device description for the estimates (default: the SoC's)",
         .field = "device_path",
         .string = &target.device_path},
        {.flag = "--cache",
         .value_name = "DIRECTORY",
         .help = "the compile cache (default: $XDG_CACHE_HOME/decrest)",
         .field = "cache_folder",
         .string = &target.cache_folder},
        {.flag = "--no-cache",
         .help = "neither read nor write the cache",
         .field = "no_cache",
         .is_set = &target.no_cache},
        {.flag = "--time-limit",
         .value_name = "SECONDS",
         .help = "the timeout of one compile, or of one sample on the emulator (default: 1800)",
         .field = "time_limit_s",
         .number = &target.time_limit_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {0},
    },
};

decrest_target cli_get_target(void)
{
    target.observer = cli_get_observer();
    return target;
}

static decrest_verify_options verify_options;

const cli_option_group cli_verify_group = {
    "Verification options",
    (const cli_option[]){
        {.flag = "--verify",
         .value_name = "WHERE",
         .help = "where to compare the outputs with the original's",
         .field = "output_check",
         .choice = &verify_options.output_check,
         .get_choices = decrest_output_check_names},
        {.flag = "--inputs",
         .value_name = "[NAME=]FILE",
         .help = "a .npy file of stacked samples for an input; repeatable (default: seeded noise)",
         .field = "inputs",
         .list = &verify_options.inputs},
        {.flag = "--labels",
         .value_name = "FILE",
         .help = "a .npy file with each sample's class, for top-1 and top-5 accuracy",
         .field = "labels_path",
         .string = &verify_options.labels_path},
        {.flag = "--emit-context",
         .value_name = "FILE",
         .help = "also write the verified QNN context model, and FILE.fused.onnx without barriers, "
                 "each with its .bin; requires a single SoC",
         .field = "context_path",
         .string = &verify_options.context_path},
        {0},
    },
};

decrest_verify_options cli_get_verify_options(void)
{
    verify_options.target = cli_get_target();
    return verify_options;
}

static const cli_unit ohms = {.symbol = "ohm", .scale = 1};

static decrest_trace_options trace_options;

const cli_option_group cli_capture_group = {
    "Capture options",
    (const cli_option[]){
        {.flag = "--column",
         .value_name = "NAME",
         .help = "the signal to read, by name or 1-based index; @ID selects a device",
         .field = "column",
         .string = &trace_options.capture.column},
        {.flag = "--voltage-column",
         .value_name = "NAME",
         .help = "the supply voltage signal, by name or 1-based index",
         .field = "voltage_column",
         .string = &trace_options.capture.voltage_column},
        {.flag = "--marker",
         .value_name = "NAME",
         .help = "the digital input that is high during an inference",
         .field = "marker",
         .string = &trace_options.capture.marker},
        {.flag = "--marks",
         .value_name = "FILE",
         .help = "a JSON array of times in seconds: the start and end of each inference",
         .field = "marks_path",
         .string = &trace_options.capture.marks_path},
        {.flag = "--unit",
         .value_name = "UNIT",
         .help = "the signal's unit, such as mA, if the file has none",
         .field = "unit",
         .string = &trace_options.capture.unit},
        {.flag = "--time-unit",
         .value_name = "UNIT",
         .help = "the time column's unit, such as ms, if the file has none",
         .field = "time_unit",
         .string = &trace_options.capture.time_unit},
        {.flag = "--rate",
         .value_name = "HZ",
         .help = "the sample rate, if the file has no timestamps",
         .field = "rate_hz",
         .number = &trace_options.capture.rate_hz,
         .unit = &cli_hertz,
         .is_positive = true},
        {.flag = "--shunt",
         .value_name = "OHMS",
         .help = "the shunt resistance, to convert a signal in volts to amperes",
         .field = "shunt_ohm",
         .number = &trace_options.capture.shunt_ohm,
         .unit = &ohms,
         .is_positive = true},
        {.flag = "--supply",
         .value_name = "VOLTS",
         .help = "the supply voltage, for power and voltage margin, if the capture has none",
         .field = "supply_v",
         .number = &trace_options.supply_v,
         .unit = &cli_volts,
         .is_positive = true},
        {.flag = "--from",
         .value_name = "SECONDS",
         .help = "skip the capture up to this time",
         .field = "from_s",
         .number = &trace_options.capture.from_s,
         .unit = &cli_seconds},
        {.flag = "--to",
         .value_name = "SECONDS",
         .help = "stop reading at this time",
         .field = "to_s",
         .number = &trace_options.capture.to_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {.flag = "--window",
         .value_name = "MS",
         .help =
             "the moving average window for peaks (default: 0.1, or one sample if that is longer)",
         .field = "window_s",
         .number = &trace_options.window_s,
         .unit = &cli_ms,
         .is_positive = true},
        {.flag = "--period",
         .value_name = "MS",
         .help = "the approximate time between inference starts (default: detected)",
         .field = "period_s",
         .number = &trace_options.period_s,
         .unit = &cli_ms,
         .is_positive = true},
        {.flag = "--idle",
         .value_name = "LEVEL",
         .help = "the idle level to subtract, in amperes or watts; 0 subtracts nothing (default: "
                 "measured)",
         .field = "idle",
         .number = &trace_options.idle,
         .unit = &cli_unitless,
         .is_set = &trace_options.has_idle},
        {.flag = "--population",
         .value_name = "N",
         .help = "the population of activity to average, as trace numbers them (default: the "
                 "repeated, unthrottled inference)",
         .field = "population",
         .integer = &trace_options.population,
         .is_positive = true},
        {0},
    },
};

const cli_option_group cli_layers_group = {
    "Layer options",
    (const cli_option[]){
        {.flag = "--layers",
         .value_name = "FILE",
         .help = "a profiler's layer timings for the same model",
         .field = "layers_path",
         .string = &trace_options.layers_path},
        {.flag = "--layers-unit",
         .value_name = "UNIT",
         .help = "the unit of those timings, such as us, if the file has none",
         .field = "layers_unit",
         .string = &trace_options.layers_unit},
        {0},
    },
};

decrest_trace_options cli_get_trace_options(void)
{
    trace_options.observer = cli_get_observer();
    return trace_options;
}
