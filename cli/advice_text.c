#include "advice_text.h"

#include "text.h"

#include <math.h>

void cli_print_advice(const decrest_advice *advice)
{
    cli_print_line("Mode:           %s (%s)", decrest_mode_names()[advice->mode], advice->reason);
    if (isfinite(advice->current_limit_a))
        cli_print_line("Current limit:  %.2f A, %s", advice->current_limit_a,
                       advice->limit_source == DECREST_BY_APP ? "from --current-limit"
                                                              : "estimated");
    else
        cli_print_line("Current limit:  none");
    cli_print_line("Barriers:       %s", advice->keeps_barriers ? "kept" : "bypassed");
    cli_print_line("NPU mode:       %s", advice->npu_mode);
    if (isfinite(advice->energy_j))
        cli_print_line("Energy:         %.3g J per inference, measured", advice->energy_j);
    if (advice->restraint)
        cli_print_line("Limited by:     %s", advice->restraint);
    if (advice->nothing_fits)
        cli_print_line("No assignment of the model to compute units meets the limits; the one with "
                       "the lowest peak current is used.");
    if (advice->is_throttling_observed)
        cli_print_line("The system has reported a battery alarm or a limit on the NPU's clock in "
                       "the last 5 minutes.");
    if (advice->is_system_throttled)
        cli_print_line("At this state of charge the operating system throttles all compute units; "
                       "barriers do not prevent that.");
}
