/* The groups of shared_options.h that the device build's commands use too. */
#include "shared_options.h"

static decrest_governor_options governor_options;

const cli_option_group cli_governor_group = {
    "Governor options",
    (const cli_option[]){
        {.flag = "--mode",
         .value_name = "MODE",
         .help = "use this power mode instead of selecting one automatically",
         .field = "mode",
         .choice = &governor_options.mode,
         .get_choices = decrest_mode_names},
        {.flag = "--device",
         .value_name = "FILE",
         .help = "the description of this device; the current limit follows from its throttling "
                 "voltage",
         .field = "device_path",
         .string = &governor_options.device_path},
        {.flag = "--current-limit",
         .value_name = "AMPERES",
         .help = "the maximum peak current of inference",
         .field = "current_limit_a",
         .number = &governor_options.current_limit_a,
         .unit = &cli_amperes,
         .is_positive = true},
        {.flag = "--power-limit",
         .value_name = "WATTS",
         .help = "the maximum mean power of the compute units in use",
         .field = "power_limit_w",
         .number = &governor_options.power_limit_w,
         .unit = &cli_watts,
         .is_positive = true},
        {.flag = "--sysfs",
         .value_name = "DIRECTORY",
         .help = "read this directory instead of /sys, and no other sensor",
         .field = "sysfs",
         .string = &governor_options.sysfs},
        {0},
    },
};

decrest_governor_options cli_get_governor_options(void)
{
    return governor_options;
}

const char *cli_report_path, *cli_waveform_path;

const cli_option_group cli_report_group = {
    "Report options",
    (const cli_option[]){
        {.flag = "--report",
         .value_name = "FILE.html",
         .help = "also write the result as a single-file HTML page with charts",
         .string = &cli_report_path},
        {0},
    },
};
