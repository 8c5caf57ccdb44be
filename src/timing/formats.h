/* The file formats of per-layer timings. Each function parses reader->text, adds its timed events,
 * and assigns them to runs (inferences). */
#ifndef DC_TIMING_FORMATS_H
#define DC_TIMING_FORMATS_H

#include "timing/reader.h"

decrest_status dc_read_ort_profile(dc_timing_reader *reader);
decrest_status dc_read_optrace(dc_timing_reader *reader);
decrest_status dc_read_chrome_trace(dc_timing_reader *reader);
decrest_status dc_read_ai_hub_profile(dc_timing_reader *reader);
decrest_status dc_read_qnn_csv(dc_timing_reader *reader);
decrest_status dc_read_qnn_text(dc_timing_reader *reader);
decrest_status dc_read_layer_table(dc_timing_reader *reader);

#endif
