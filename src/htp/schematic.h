/* Parses schematics, the text dumps that the compiler for Qualcomm's NPU (HTP) writes for each
 * graph, into a schedule: the ops in execution order. The dump's run list has a row for each op,
 * and its source ops are the compiler's input graph. Their names contain a tag, the index of the
 * ONNX node between two delimiters, as in "Conv@12@". */
#ifndef DC_HTP_SCHEMATIC_H
#define DC_HTP_SCHEMATIC_H

#include "htp/schedule.h"

/* Appends the graph in `path` to `schedule`, which does not reference the file afterwards.
 * An unknown file format, or a tag >= `node_count`, is DECREST_BAD_INPUT. */
decrest_status dc_schematic_read(dc_pool *pool, const char *path, size_t node_count,
                                 char tag_delimiter, dc_schedule *schedule, decrest_error *err);

#endif
