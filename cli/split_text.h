/* The text output of split and verify. To split a model is to insert barriers: nodes that pause the
 * NPU's matrix unit to lower its peak current. A strategy is an algorithm that selects their
 * insertion points. A round is one measurement of a candidate model on the device. */
#ifndef CLI_SPLIT_TEXT_H
#define CLI_SPLIT_TEXT_H

/* `result` is a decrest_split_result, and may be partial. */
void cli_print_split_result(const void *result);

#endif
