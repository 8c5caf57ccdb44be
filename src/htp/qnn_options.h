/* Validation of the application's options for the QNN execution provider. decrest uses its NPU
 * backend (HTP), and reads the schedule, the compiler's ordered op list, from a profiling dump. */
#ifndef DC_HTP_QNN_OPTIONS_H
#define DC_HTP_QNN_OPTIONS_H

#include "base/pool.h"

/* Rejects a "KEY=VALUE" that decrest must set itself, or under which it cannot read the schedule.
 * An unknown key only appends to `warnings`: the provider ignores it, and a later version may
 * define it. */
decrest_status dc_qnn_option_check(dc_pool *pool, const char *option, dc_string_list *warnings,
                                   decrest_error *err);

#endif
