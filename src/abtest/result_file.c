#include "abtest/result_file.h"

#include "abtest/format.h"
#include "base/file.h"
#include "base/system.h"

#include <errno.h>

bool dc_ab_is_result_file(const char *path)
{
    char prefix[64];
    dc_file_info info;
    int descriptor = dc_system_stat(path, &info) && info.is_regular ? dc_system_open(path) : -1;
    if (descriptor < 0)
        return false;
    ptrdiff_t size = dc_system_read(descriptor, prefix, sizeof prefix);
    dc_system_close(descriptor);
    return size > 0 && dc_ab_text_has_signature((dc_str){prefix, (size_t)size});
}

decrest_status dc_ab_record_read(dc_pool *pool, const char *path, dc_ab_record *record,
                                 decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    return dc_ab_record_parse(pool, path, file->bytes, record, err);
}

static decrest_status write_durably(const dc_ab_writer *writer, const dc_buffer *buffer,
                                    decrest_error *err)
{
    DC_CHECK_ALLOC(!buffer->has_failed);
    for (dc_str bytes = dc_buffer_get_str(buffer); bytes.size;) {
        ptrdiff_t size = dc_system_write(writer->descriptor, bytes.data, bytes.size);
        if (size < 0 && errno != EINTR)
            return dc_fail_errno(err, "write", writer->path);
        bytes = dc_str_skip(bytes, size < 0 ? 0 : (size_t)size);
    }
    return dc_system_flush(writer->descriptor) ? DECREST_OK
                                               : dc_fail_errno(err, "write", writer->path);
}

static void close_writer(void *writer)
{
    int descriptor = ((dc_ab_writer *)writer)->descriptor;
    if (descriptor >= 0)
        dc_system_close(descriptor);
}

/* Sets *valid_size to the size of the complete lines, or to 0 if the file is only a prefix of
 * `header`. */
static decrest_status read_saved_blocks(dc_pool *pool, const char *path, dc_str header,
                                        dc_ab_record *record, size_t *valid_size,
                                        decrest_error *err)
{
    const dc_ab_settings requested = record->settings;
    dc_pool *mapping_pool; /* Windows cannot truncate a mapped file */
    const dc_file *file;
    DC_CHECK_ALLOC(mapping_pool = dc_pool_new(pool));
    DC_TRY(dc_file_map(mapping_pool, path, &file, err));
    dc_str text = file->bytes;
    *valid_size = 0;
    if (text.size > header.size || !dc_str_equal(text, (dc_str){header.data, text.size})) {
        DC_TRY(dc_ab_record_parse(pool, path, text, record, err));
        DC_TRY(dc_ab_settings_check_match(pool, path, &record->settings, &requested, err));
        for (*valid_size = text.size; text.data[*valid_size - 1] != '\n';)
            --*valid_size;
    }
    dc_pool_free(mapping_pool);
    return DECREST_OK;
}

decrest_status dc_ab_writer_open(dc_pool *pool, const char *path, const dc_ab_settings *settings,
                                 dc_ab_record *record, const dc_ab_writer **result,
                                 decrest_error *err)
{
    dc_ab_writer *writer;
    dc_buffer header = {.pool = pool};
    size_t valid_size;
    dc_ab_format_header(settings, &header);
    DC_CHECK_ALLOC(!header.has_failed);
    DC_CHECK_ALLOC(*result = writer = dc_pool_alloc_resource(pool, sizeof *writer, close_writer));
    *writer = (dc_ab_writer){.path = path, .descriptor = dc_system_open_locked(path)};
    if (writer->descriptor < 0 && errno == EBUSY)
        return dc_fail(err, DECREST_BUSY,
                       "%s: another process is writing it; wait until that finishes", path);
    if (writer->descriptor < 0)
        return dc_fail_errno(err, "write", path);

    *record = (dc_ab_record){.settings = *settings};
    DC_TRY(read_saved_blocks(pool, path, dc_buffer_get_str(&header), record, &valid_size, err));
    if (!dc_system_truncate(writer->descriptor, valid_size))
        return dc_fail_errno(err, "write", path);
    return valid_size ? DECREST_OK : write_durably(writer, &header, err);
}

decrest_status dc_ab_writer_append(const dc_ab_writer *writer, const dc_ab_raw_block *block,
                                   decrest_error *err)
{
    dc_buffer row = {0};
    DC_CHECK_ALLOC(row.pool = dc_pool_new(NULL));
    dc_ab_format_block(block, &row);
    decrest_status status = write_durably(writer, &row, err);
    dc_pool_free(row.pool);
    return status;
}
