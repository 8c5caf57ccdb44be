/* Prints the governor's advice, for run and status. The governor selects a power mode from the
 * battery's state and the temperatures, and decides whether to run the model's barriers: nodes that
 * idle the NPU to lower its peak current. A plan is a placement of the model on the NPU, GPU and
 * CPU. */
#ifndef CLI_ADVICE_TEXT_H
#define CLI_ADVICE_TEXT_H

#include <decrest/governor.h>

void cli_print_advice(const decrest_advice *advice);

#endif
