/* Validation of decrest_split_options, whose fields and terms decrest/split.h defines. */
#ifndef DC_SPLIT_OPTIONS_H
#define DC_SPLIT_OPTIONS_H

#include <decrest/split.h>

/* Returns DECREST_BAD_ARGUMENT for a value out of range, or for options that conflict. It opens no
 * file. */
decrest_status dc_split_options_check(const decrest_split_options *options, decrest_error *err);

#endif
