/* The MAC count and memory traffic of one NPU op, from its rows in a schematic, the compiler's text
 * dump. The compiler divides each op of its input graph (a source op) into tiles, which run on the
 * matrix unit or the vector unit. VTCM is the NPU's on-chip memory. */
#ifndef DC_HTP_SCHEMATIC_COST_H
#define DC_HTP_SCHEMATIC_COST_H

#include "htp/schedule.h"
#include "htp/schematic_index.h"

/* Sets the cost fields of `op`, whose `unit` must be set. `name` is the compiler's name for its
 * operation. Returns NULL, or the cause of the failure. */
const char *dc_schematic_parse_cost(const dc_schematic *schematic, uint64_t op_id, dc_str name,
                                    dc_op *op);

#endif
