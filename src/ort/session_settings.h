/* The application's settings for all sessions of a runtime: the "KEY=VALUE" entries of
 * decrest_runtime_options.session_options. */
#ifndef DC_ORT_SESSION_SETTINGS_H
#define DC_ORT_SESSION_SETTINGS_H

#include "ort/ort.h"

/* Fails with DECREST_BAD_ARGUMENT if an entry is malformed, unknown or unsupported. */
decrest_status dc_session_settings_check(decrest_strings settings, decrest_error *err);

/* `settings` must have passed dc_session_settings_check. `has_provider` is false for a session that
 * uses only the CPU provider. */
decrest_status dc_session_settings_apply(dc_pool *pool, const dc_ort *ort, decrest_strings settings,
                                         bool has_provider, OrtSessionOptions *options,
                                         decrest_error *err);

#endif
