#include "base/file.h"

#include "base/system.h"

#include <inttypes.h>

/* mmap offsets must be page-aligned, so the mapping starts this many bytes before the data. */
static size_t get_page_offset(const dc_file *file)
{
    return file->offset % dc_system_get_map_granularity();
}

static void release_file(void *memory)
{
    dc_file *file = memory;
    if (file->bytes.size)
        dc_system_unmap(file->bytes.data - get_page_offset(file),
                        file->bytes.size + get_page_offset(file));
    if (file->descriptor >= 0)
        dc_system_close(file->descriptor);
}

static decrest_status map_range(dc_file *file, uint64_t size, decrest_error *err)
{
    dc_file_info info;
    if (file->descriptor < 0 || !dc_system_fstat(file->descriptor, &info))
        return dc_fail_errno(err, "read", file->path);
    if (!info.is_regular)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: this is a %s; expected a regular file",
                       file->path, info.is_directory ? "directory" : "pipe or device");
    uint64_t file_size = info.size;
    if (file->offset > file_size || size > file_size - file->offset)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: offset %" PRIu64 " and size %" PRIu64
                       " are out of range; the file has only %" PRIu64 " bytes",
                       file->path, file->offset, size, file_size);
    size = size ? size : file_size - file->offset;
    if (size == 0)
        return DECREST_OK;
    size_t page_offset = get_page_offset(file);
    const char *data =
        dc_system_map(file->descriptor, file->offset - page_offset, size + page_offset);
    if (!data)
        return dc_fail_errno(err, "map", file->path);
    file->bytes = (dc_str){data + page_offset, size};
    return DECREST_OK;
}

static dc_file *allocate_file(dc_pool *pool, const char *path)
{
    path = dc_format(pool, "%s", path);
    dc_file *file = path ? dc_pool_alloc_resource(pool, sizeof *file, release_file) : NULL;
    if (file)
        *file = (dc_file){.path = path, .bytes = {"", 0}, .descriptor = -1};
    return file;
}

decrest_status dc_file_map(dc_pool *pool, const char *path, const dc_file **file,
                           decrest_error *err)
{
    dc_file *new_file;
    DC_CHECK_ALLOC(*file = new_file = allocate_file(pool, path));
    new_file->descriptor = dc_system_open(path);
    return map_range(new_file, 0, err);
}

decrest_status dc_file_map_range(dc_pool *pool, const char *name, int descriptor, uint64_t offset,
                                 uint64_t size, const dc_file **file, decrest_error *err)
{
    dc_file *new_file;
    DC_CHECK_ALLOC(*file = new_file = allocate_file(pool, name));
    new_file->offset = offset;
    new_file->descriptor = dc_system_duplicate(descriptor);
    return map_range(new_file, size, err);
}

static bool has_inode(const dc_file_info *info, const char *path)
{
    dc_file_info other_info;
    return dc_system_stat(path, &other_info) && info->device == other_info.device &&
           info->inode == other_info.inode;
}

decrest_status dc_file_get_current_path(dc_pool *pool, const dc_file *file, const char **path,
                                        decrest_error *err)
{
    dc_path_buffer resolved_path;
    dc_file_info info;
    bool is_reachable = dc_system_get_descriptor_path(file->descriptor, &resolved_path) &&
                        dc_system_fstat(file->descriptor, &info) &&
                        has_inode(&info, resolved_path.text);
    *path = NULL;
    DC_CHECK_ALLOC(!is_reachable || (*path = dc_format(pool, "%s", resolved_path.text)));
    return DECREST_OK;
}

bool dc_file_contains(const dc_file *file, dc_str bytes)
{
    uintptr_t offset = (uintptr_t)bytes.data - (uintptr_t)file->bytes.data;
    return offset <= file->bytes.size && bytes.size <= file->bytes.size - offset;
}

bool dc_path_exists(const char *path)
{
    dc_file_info info;
    return dc_system_stat(path, &info);
}

bool dc_path_is_directory(const char *path)
{
    dc_file_info info;
    return dc_system_stat(path, &info) && info.is_directory;
}

static bool have_same_inode(const char *a, const char *b)
{
    dc_file_info info;
    return a && b && dc_system_stat(a, &info) && has_inode(&info, b);
}

bool dc_path_is_same_file(dc_pool *pool, const char *a, const char *b)
{
    return have_same_inode(a, b) ||
           (strcmp(dc_path_get_basename(a), dc_path_get_basename(b)) == 0 &&
            have_same_inode(dc_path_get_dirname(pool, a), dc_path_get_dirname(pool, b)));
}

decrest_status dc_path_resolve(dc_pool *pool, const char *path, const char **resolved,
                               decrest_error *err)
{
    dc_path_buffer resolved_path;
    if (!dc_system_resolve_path(path, &resolved_path))
        return dc_fail_errno(err, "find", path);
    DC_CHECK_ALLOC(*resolved = dc_format(pool, "%s", resolved_path.text));
    return DECREST_OK;
}

const char *dc_path_get_basename(const char *path)
{
    path += dc_system_get_root_length(path);
    for (const char *separator; (separator = strpbrk(path, DC_SEPARATORS));)
        path = separator + 1;
    return path;
}

char *dc_path_get_dirname(dc_pool *pool, const char *path)
{
    const char *name = dc_path_get_basename(path);
    if (name == path)
        return dc_format(pool, ".");
    bool is_root = name == path + dc_system_get_root_length(path);
    return dc_str_copy(pool, dc_str_from_range(path, is_root ? name : name - 1));
}

decrest_status dc_path_get_module_directory(dc_pool *pool, const char **directory,
                                            decrest_error *err)
{
    dc_path_buffer module_path;
    if (!dc_system_get_module_path(&module_path))
        return dc_fail_errno(err, "resolve its path", "the decrest binary");
    DC_CHECK_ALLOC(*directory = dc_path_get_dirname(pool, module_path.text));
    return DECREST_OK;
}
