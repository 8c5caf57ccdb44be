/* The libraries, options and cache of the compiler for Qualcomm's NPU (HTP), which all compilations
 * of one API call share. The compiler runs in the helper, a child process (decrest-htp). */
#ifndef DC_HTP_TOOLCHAIN_H
#define DC_HTP_TOOLCHAIN_H

#include "base/cache.h"
#include "base/hash.h"
#include "host/subprocess.h"

#include <decrest/scan.h>

typedef struct {
    const decrest_target *target; /* the caller's compilation options */
    dc_index_list socs;           /* distinct `soc_model` numbers; at least one */
    const char *helper_path, *ort_path, *plugin_path, *backend_path;
    dc_digest digest; /* of the libraries and the provider options */
    dc_cache cache;
    size_t compile_count, cache_hit_count;
    dc_pool *pool;           /* the argument of dc_toolchain_open */
    dc_string_list warnings; /* allocated in `pool`; dc_compile_models can append to it */
} dc_toolchain;

/* Validates `target`, which is borrowed, and locates the libraries without loading them. */
decrest_status dc_toolchain_open(dc_pool *pool, const decrest_target *target,
                                 dc_toolchain *toolchain, decrest_error *err);

/* Deep-copies toolchain->warnings into `result_pool`. */
decrest_status dc_toolchain_copy_warnings(dc_pool *result_pool, const dc_toolchain *toolchain,
                                          decrest_strings *warnings, decrest_error *err);

/* Initializes `subprocess` to run the helper's `command` (protocol.h) in `directory`.
 * `extra_arguments` follow the provider options. */
decrest_status dc_toolchain_prepare_helper(dc_pool *pool, const dc_toolchain *toolchain,
                                           const char *command, uint32_t soc, const char *directory,
                                           decrest_strings extra_arguments,
                                           dc_subprocess *subprocess, decrest_error *err);

/* Runs the prepared subprocesses. A missing library or an I/O error fails the call, because it does
 * not depend on the model. Any other failure only sets the subprocess's `failure`. */
decrest_status dc_toolchain_run_helpers(dc_pool *pool, const dc_toolchain *toolchain,
                                        dc_subprocess *subprocesses, size_t count,
                                        decrest_error *err);

#endif
