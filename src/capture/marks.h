/* Two ways to locate the inferences in a capture (an instrument's recording). The marker is a
 * digital input (pin) that is high during each inference. Marks are the timestamps of their starts
 * and ends. */
#ifndef DC_CAPTURE_MARKS_H
#define DC_CAPTURE_MARKS_H

#include "capture/reader.h"

/* Loads reader->marks_path, if set, selects the marker among reader->pins, and makes their times
 * relative to the start of the selected time range. Call it after dc_capture_reader_finish. */
decrest_status dc_capture_reader_resolve_marks(dc_capture_reader *reader, decrest_error *err);

#endif
