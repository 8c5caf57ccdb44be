/* Moves a shape bucket's profiles from and to the profile cache. The cache only saves time, so
 * neither function can fail: what is missing is measured again. A cached profile provides a
 * latency, but never counts as a check. Both are for the thread that owns the session cache. */
#ifndef DC_ENGINE_BUCKET_CACHE_H
#define DC_ENGINE_BUCKET_CACHE_H

#include "engine/bucket.h"

/* Returns whether it has loaded any profile. */
bool dc_bucket_load_profiles(decrest_runtime *runtime, dc_bucket *bucket);

void dc_bucket_save_profiles(decrest_runtime *runtime, dc_bucket *bucket);

#endif
