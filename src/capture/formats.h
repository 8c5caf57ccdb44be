/* The file formats of captures, which are instruments' recordings of current, power or voltage.
 * Each is implemented in the source file of the same name. */
#ifndef DC_CAPTURE_FORMATS_H
#define DC_CAPTURE_FORMATS_H

#include "capture/reader.h"

typedef struct {
    /* Whether a file that starts with `head` has this format. */
    bool (*has_signature)(dc_str head);
    /* Calls dc_capture_reader_begin, and then adds the samples. */
    decrest_status (*read)(dc_capture_reader *reader, decrest_error *err);
} dc_capture_format;

extern const dc_capture_format dc_jls_format, dc_energyrunner_format, dc_tegrastats_format,
    dc_text_format;

#endif
