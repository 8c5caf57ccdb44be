/* Finds the superlayers of a schedule, the NPU's ordered list of ops. A tile is an op on the matrix
 * unit, and a vector op is one on the vector unit. A superlayer is a sequence of tiles that can
 * execute without waiting for a vector op. It ends before the first tile that depends on any of
 * its tiles through a vector op, or with its graph. */
#ifndef DC_HTP_SUPERLAYERS_H
#define DC_HTP_SUPERLAYERS_H

#include "htp/schedule.h"

typedef struct {
    uint32_t first_op_index, last_op_index;     /* of its first and last tiles */
    uint32_t first_node_index, last_node_index; /* the range of its tiles' nodes, or DC_NONE */
    size_t tile_count;
    double macs;
    double dram_bytes; /* of all ops from its first tile to its last */
} dc_superlayer;

typedef DC_LIST(dc_superlayer) dc_superlayer_list;

/* Partitions the tiles of `schedule` into superlayers, in execution order. */
decrest_status dc_superlayers_find(dc_pool *pool, const dc_schedule *schedule,
                                   dc_superlayer_list *superlayers, decrest_error *err);

#endif
