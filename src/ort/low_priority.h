/* Gives a session a thread pool of low priority. */
#ifndef DC_ORT_LOW_PRIORITY_H
#define DC_ORT_LOW_PRIORITY_H

#include "ort/ort.h"

decrest_status dc_use_low_priority_threads(const dc_ort *ort, OrtSessionOptions *options,
                                           decrest_error *err);

#endif
