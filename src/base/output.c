#include "base/output.h"

#include "base/system.h"

#include <errno.h>

struct dc_output {
    const char *path;
    const char *temporary_path; /* NULL if it was never created, or has been renamed */
    int descriptor;
    const char *backup_path; /* holds the replaced file until the whole group is renamed */
};

static void discard_output(void *memory)
{
    dc_output *output = memory;
    if (output->descriptor >= 0)
        dc_system_close(output->descriptor);
    if (output->temporary_path)
        dc_system_remove(output->temporary_path);
}

decrest_status dc_output_check_not_input(dc_pool *pool, const char *path, const char *input,
                                         decrest_error *err)
{
    if (path && input && dc_path_is_same_file(pool, path, input))
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: this output would replace %s; choose a path that does not replace the "
                       "input or another output",
                       path, input);
    return DECREST_OK;
}

decrest_status dc_output_check_file_type(const char *path, decrest_error *err)
{
    dc_file_info info;
    if (dc_system_stat(path, &info) && !info.is_regular)
        return dc_fail(err, DECREST_IO,
                       "%s: the output path is not a regular file; choose another path", path);
    return DECREST_OK;
}

decrest_status dc_output_open(dc_outputs *outputs, const char *path, dc_output **output,
                              decrest_error *err)
{
    DC_TRY(dc_output_check_file_type(path, err));
    dc_pool *pool = outputs->pool;
    dc_file_info info;
    bool exists = dc_system_stat(path, &info);
    const char *directory, *temporary_path;
    DC_CHECK_ALLOC(path = dc_format(pool, "%s", path));
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, path));
    for (unsigned attempt = 0;; attempt++) {
        DC_CHECK_ALLOC(temporary_path = dc_format(pool, "%s/.decrest-%d-%u", directory,
                                                  dc_system_get_process_id(), attempt));
        DC_CHECK_ALLOC(*output = dc_pool_alloc_resource(pool, sizeof **output, discard_output));
        int descriptor = dc_system_create(temporary_path, exists ? info.permissions : 0666);
        **output = (dc_output){.path = path,
                               .temporary_path = descriptor >= 0 ? temporary_path : NULL,
                               .descriptor = descriptor};
        if (descriptor >= 0)
            break;
        if (errno != EEXIST)
            return dc_fail_errno(err, "write", path);
    }
    DC_CHECK_ALLOC((*output)->backup_path = dc_format(pool, "%s.old", temporary_path));
    DC_CHECK_ALLOC(DC_PUSH(pool, outputs->files, *output));
    return DECREST_OK;
}

decrest_status dc_output_write(dc_output *output, dc_str bytes, const dc_file *source,
                               decrest_error *err)
{
    bool uses_kernel_copy = source && dc_file_contains(source, bytes);
    while (bytes.size) {
        uint64_t offset =
            uses_kernel_copy ? (uint64_t)(bytes.data - source->bytes.data) + source->offset : 0;
        ptrdiff_t written_size =
            uses_kernel_copy
                ? dc_system_copy(source->descriptor, offset, output->descriptor, bytes.size)
                : dc_system_write(output->descriptor, bytes.data, bytes.size);
        if (written_size > 0)
            bytes = dc_str_skip(bytes, (size_t)written_size);
        else if (uses_kernel_copy)
            uses_kernel_copy = false; /* e.g. across file systems; write() reports any real error */
        else if (errno != EINTR)
            return dc_fail_errno(err, "write", output->path);
    }
    return DECREST_OK;
}

decrest_status dc_output_append_file(dc_outputs *outputs, dc_output *output, const char *path,
                                     decrest_error *err)
{
    dc_pool *scratch_pool;
    const dc_file *file;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(outputs->pool));
    DC_TRY(dc_file_map(scratch_pool, path, &file, err));
    DC_TRY(dc_output_write(output, file->bytes, file, err));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

static decrest_status close_output(const dc_outputs *outputs, dc_output *output, decrest_error *err)
{
    if (!outputs->is_temporary && !dc_system_flush(output->descriptor))
        return dc_fail_errno(err, "write", output->path);
    bool is_closed = dc_system_close(output->descriptor);
    output->descriptor = -1;
    return is_closed ? DECREST_OK : dc_fail_errno(err, "write", output->path);
}

/* Renames `files`, and rolls back on failure. The last file needs no backup, since its rename is
 * the commit point. */
static decrest_status rename_outputs(dc_output **files, size_t count, decrest_error *err)
{
    dc_output *output = *files;
    bool needs_backup = count > 1 && dc_path_exists(output->path);
    if (needs_backup && !dc_system_rename(output->path, output->backup_path))
        return dc_fail_errno(err, "replace", output->path);

    bool is_renamed = dc_system_rename(output->temporary_path, output->path);
    decrest_status status = is_renamed ? DECREST_OK : dc_fail_errno(err, "write", output->path);
    if (is_renamed)
        output->temporary_path = NULL;
    if (is_renamed && count > 1)
        status = rename_outputs(files + 1, count - 1, err);
    if (status == DECREST_OK && needs_backup)
        dc_system_remove(output->backup_path);
    else if (needs_backup)
        dc_system_rename(output->backup_path, output->path);
    else if (status != DECREST_OK && is_renamed)
        dc_system_remove(output->path);
    return status;
}

decrest_status dc_outputs_commit(dc_outputs *outputs, decrest_error *err)
{
    size_t count = outputs->files.count;
    for (size_t i = 0; i < count; i++)
        DC_TRY(close_output(outputs, outputs->files.items[i], err));
    outputs->files.count = 0;
    return count ? rename_outputs(outputs->files.items, count, err) : DECREST_OK;
}

static decrest_status write_single_file(dc_outputs outputs, const char *path, dc_str bytes,
                                        decrest_error *err)
{
    dc_output *output;
    DC_TRY(dc_output_open(&outputs, path, &output, err));
    DC_TRY(dc_output_write(output, bytes, NULL, err));
    return dc_outputs_commit(&outputs, err);
}

decrest_status dc_write_temporary_file(dc_pool *pool, const char *path, dc_str bytes,
                                       decrest_error *err)
{
    return write_single_file((dc_outputs){.pool = pool, .is_temporary = true}, path, bytes, err);
}

decrest_status dc_buffer_save(const dc_buffer *buffer, const char *path, decrest_error *err)
{
    DC_CHECK_ALLOC(!buffer->has_failed);
    return write_single_file((dc_outputs){.pool = buffer->pool}, path, dc_buffer_get_str(buffer),
                             err);
}
