/* The option groups that several commands share, and their parsed values. The target is the SoC and
 * compiler to compile for. A capture is a recording of supply current or power. The governor adapts
 * inference to the battery's state and the temperatures. A device description is a file of hardware
 * parameters; its onset line gives the throttling voltage as a function of peak current. */
#ifndef CLI_SHARED_OPTIONS_H
#define CLI_SHARED_OPTIONS_H

#include "command.h"

#include <decrest/governor.h>
#include <decrest/split.h>

extern const cli_option_group cli_target_group;
decrest_target cli_get_target(void);

/* cli_get_verify_options includes the values of cli_target_group. */
extern const cli_option_group cli_verify_group;
decrest_verify_options cli_get_verify_options(void);

/* The caller of cli_get_trace_options sets `model_path`, `device_path` and `gamma`. */
extern const cli_option_group cli_capture_group, cli_layers_group;
decrest_trace_options cli_get_trace_options(void);

extern const cli_option_group cli_governor_group;
decrest_governor_options cli_get_governor_options(void);

/* The paths are NULL unless --report or --waveform is given. */
extern const cli_option_group cli_report_group;
extern const char *cli_report_path, *cli_waveform_path;

#endif
