/* Reads the voltage and the digital inputs (pins) of a CSV capture that have a different time
 * column than the signal. Each takes one more pass over the file. */
#ifndef DC_CAPTURE_SECONDARY_CHANNELS_H
#define DC_CAPTURE_SECONDARY_CHANNELS_H

#include "capture/text_schema.h"

/* Adds the samples of schema->secondary_channels. Call it after the whole signal was added. */
decrest_status dc_read_secondary_channels(dc_capture_reader *reader, const dc_text_schema *schema,
                                          decrest_error *err);

#endif
