/* Atomic file output: write to temporary files, then rename them. */
#ifndef DC_BASE_OUTPUT_H
#define DC_BASE_OUTPUT_H

#include "base/file.h"

typedef struct dc_output dc_output;

/* A group of files that are committed together, such as a model and its weights. Initialize with
 * {.pool = pool}. Uncommitted files are removed with the pool. */
typedef struct {
    dc_pool *pool;
    bool is_temporary; /* skips fsync, as the files need not survive a power failure */
    DC_LIST(dc_output *) files;
} dc_outputs;

/* Fails if writing `path` would replace `input`. Either may be NULL. */
decrest_status dc_output_check_not_input(dc_pool *pool, const char *path, const char *input,
                                         decrest_error *err);

/* Fails if `path` exists, and is not a regular file. dc_output_open includes this check. */
decrest_status dc_output_check_file_type(const char *path, decrest_error *err);

/* Adds a file to the group, and creates its temporary file in the directory of `path`. */
decrest_status dc_output_open(dc_outputs *outputs, const char *path, dc_output **output,
                              decrest_error *err);

/* Appends `bytes`. If they lie in the mapping of `source`, which may be NULL, the kernel copies
 * them file to file. */
decrest_status dc_output_write(dc_output *output, dc_str bytes, const dc_file *source,
                               decrest_error *err);

decrest_status dc_output_append_file(dc_outputs *outputs, dc_output *output, const char *path,
                                     decrest_error *err);

/* Flushes all files, then renames them in the order of opening. If a rename fails, the files that
 * were replaced are restored. */
decrest_status dc_outputs_commit(dc_outputs *outputs, decrest_error *err);

/* Opens, writes and commits one file, without fsync. */
decrest_status dc_write_temporary_file(dc_pool *pool, const char *path, dc_str bytes,
                                       decrest_error *err);

/* The same with fsync, for the contents of `buffer`. Fails if buffer->has_failed. */
decrest_status dc_buffer_save(const dc_buffer *buffer, const char *path, decrest_error *err);

#endif
