/* The text output of decrest run. A stage is a subgraph of the model, a segment is a sequence of
 * stages on one compute unit (NPU, GPU or CPU), and the plan is the list of segments in use.
 * Barriers are nodes that idle the NPU to lower its peak current. */
#ifndef CLI_RUN_TEXT_H
#define CLI_RUN_TEXT_H

#include <decrest/loadgen.h>

void cli_print_loadgen_result(const decrest_loadgen_result *load);
void cli_print_workload_result(const decrest_workload_result *workload);

#endif
