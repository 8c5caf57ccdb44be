/* Reading an A/B test's result file, and appending to it so that an interrupted test can resume. */
#ifndef DC_ABTEST_RESULT_FILE_H
#define DC_ABTEST_RESULT_FILE_H

#include "abtest/record.h"

/* False if `path` is not a readable regular file that starts with the format's signature. */
bool dc_ab_is_result_file(const char *path);

decrest_status dc_ab_record_read(dc_pool *pool, const char *path, dc_ab_record *record,
                                 decrest_error *err);

typedef struct {
    const char *path;
    int descriptor;
} dc_ab_writer;

/* Creates the file, or reads its blocks into *record if its settings match. The file is locked
 * until `pool` is freed. A file with other contents is not modified. */
decrest_status dc_ab_writer_open(dc_pool *pool, const char *path, const dc_ab_settings *settings,
                                 dc_ab_record *record, const dc_ab_writer **result,
                                 decrest_error *err);

/* Returns when the block is on disk. */
decrest_status dc_ab_writer_append(const dc_ab_writer *writer, const dc_ab_raw_block *block,
                                   decrest_error *err);

#endif
