#include "capture/random_access_file.h"

#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 18, CANCEL_POLL_INTERVAL_MS = 100 };

static void close_file(void *resource)
{
    const dc_random_access_file *file = resource;
    if (file->descriptor >= 0)
        close(file->descriptor);
}

static dc_random_access_file *allocate_file(dc_pool *pool, const char *path)
{
    dc_random_access_file *file = dc_pool_alloc_resource(pool, sizeof *file, close_file);
    if (file)
        *file = (dc_random_access_file){.path = path, .descriptor = -1};
    return file;
}

decrest_status dc_random_access_file_create_temporary(dc_pool *pool, dc_random_access_file **file,
                                                      decrest_error *err)
{
    dc_path_buffer buffer;
    const char *directory = dc_system_get_temporary_directory(&buffer);
    char *path;
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/decrest-XXXXXX", directory));
    DC_CHECK_ALLOC(*file = allocate_file(pool, path));
    (*file)->descriptor = mkostemp(path, O_CLOEXEC);
    if ((*file)->descriptor < 0 || unlink(path) != 0)
        return dc_fail_errno(err, "create a temporary file", directory);
    return DECREST_OK;
}

decrest_status dc_random_access_file_append(dc_random_access_file *file, dc_str bytes,
                                            decrest_error *err)
{
    while (bytes.size) {
        ptrdiff_t written_size = dc_system_write(file->descriptor, bytes.data, bytes.size);
        if (written_size < 0 && errno != EINTR)
            return dc_fail_errno(err, "write", file->path);
        if (written_size > 0) {
            bytes = dc_str_skip(bytes, (size_t)written_size);
            file->size += (size_t)written_size;
        }
    }
    return DECREST_OK;
}

decrest_status dc_random_access_file_read(const dc_random_access_file *file, uint64_t offset,
                                          size_t size, void *buffer, decrest_error *err)
{
    for (size_t total_size = 0; total_size < size;) {
        ssize_t read_size = pread(file->descriptor, (char *)buffer + total_size, size - total_size,
                                  (off_t)(offset + total_size));
        if (read_size == 0)
            return dc_fail(err, DECREST_IO, "%s: the file was truncated during the read; try again",
                           file->path);
        if (read_size < 0 && errno != EINTR)
            return dc_fail_errno(err, "read", file->path);
        total_size += read_size < 0 ? 0 : (size_t)read_size;
    }
    return DECREST_OK;
}

/* Reads *file up to its end, and replaces it by a temporary copy. */
static decrest_status spool_stream(dc_pool *pool, const decrest_observer *observer,
                                   const dc_random_access_file **file, decrest_error *err)
{
    const dc_random_access_file *stream = *file;
    dc_random_access_file *copy;
    char *buffer;
    DC_TRY(dc_random_access_file_create_temporary(pool, &copy, err));
    DC_CHECK_ALLOC(buffer = DC_NEW(pool, char, COPY_BYTES));
    for (ssize_t read_size = -1; read_size != 0;) {
        DC_TRY(dc_check_cancelled(observer, err));
        struct pollfd request = {.fd = stream->descriptor, .events = POLLIN};
        if (poll(&request, 1, CANCEL_POLL_INTERVAL_MS) <= 0)
            continue;
        read_size = read(stream->descriptor, buffer, COPY_BYTES);
        if (read_size < 0 && errno != EINTR && errno != EAGAIN)
            return dc_fail_errno(err, "read", stream->path);
        if (read_size > 0)
            DC_TRY(dc_random_access_file_append(copy, (dc_str){buffer, (size_t)read_size}, err));
    }
    copy->path = stream->path;
    *file = copy;
    return DECREST_OK;
}

decrest_status dc_random_access_file_open(dc_pool *pool, const char *path,
                                          const decrest_observer *observer,
                                          const dc_random_access_file **file, decrest_error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    dc_random_access_file *input;
    DC_CHECK_ALLOC(*file = input = allocate_file(pool, is_stdin ? "standard input" : path));
    /* Without O_NONBLOCK, the wait for a FIFO's writer could not be cancelled. */
    input->descriptor = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    if (input->descriptor < 0 || fstat(input->descriptor, &info) != 0)
        return dc_fail_errno(err, "read", input->path);
    if (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode) ||
        (S_ISREG(info.st_mode) && lseek(input->descriptor, 0, SEEK_CUR) > 0))
        return spool_stream(pool, observer, file, err);
    if (!S_ISREG(info.st_mode))
        return dc_fail(err, DECREST_BAD_INPUT, "%s: is a %s; expected a file or a pipe",
                       input->path, S_ISDIR(info.st_mode) ? "directory" : "terminal or device");
    input->size = (uint64_t)info.st_size;
    return DECREST_OK;
}

static void close_converter(void *resource)
{
    iconv_t converter = *(iconv_t *)resource;
    if ((intptr_t)converter != -1)
        iconv_close(converter);
}

decrest_status dc_random_access_file_decode_utf16(dc_pool *pool, const decrest_observer *observer,
                                                  const dc_random_access_file **file,
                                                  decrest_error *err)
{
    const dc_random_access_file *utf16_file = *file;
    dc_random_access_file *utf8_file;
    char *input;
    iconv_t *converter;
    DC_TRY(dc_random_access_file_create_temporary(pool, &utf8_file, err));
    DC_CHECK_ALLOC(input = DC_NEW(pool, char, (size_t)COPY_BYTES * 3));
    DC_CHECK_ALLOC(converter = dc_pool_alloc_resource(pool, sizeof *converter, close_converter));
    *converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)*converter == -1)
        return dc_fail_errno(err, "convert from UTF-16", utf16_file->path);

    /* No progress means the end of the file, or a truncated last character. */
    char *output = input + COPY_BYTES;
    for (uint64_t offset = 0, previous_offset = 1; offset != previous_offset;) {
        size_t input_size = dc_random_access_file_clamp_size(utf16_file, offset, COPY_BYTES);
        size_t output_capacity = input_size * 2;
        char *input_cursor = input, *output_cursor = output;
        DC_TRY(dc_check_cancelled(observer, err));
        DC_TRY(dc_random_access_file_read(utf16_file, offset, input_size, input, err));
        size_t result =
            iconv(*converter, &input_cursor, &input_size, &output_cursor, &output_capacity);
        previous_offset = offset;
        offset += (size_t)(input_cursor - input);
        if (result == (size_t)-1 && errno == EILSEQ)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: byte %ju: invalid UTF-16; save the file as UTF-8", utf16_file->path,
                           (uintmax_t)offset);
        /* UTF-32LE has the same byte order mark, followed by U+0000. */
        if (previous_offset == 0 && output_cursor > output && *output == '\0')
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: a NUL character follows the UTF-16 byte order mark; save the file "
                           "as UTF-8",
                           utf16_file->path);
        DC_TRY(
            dc_random_access_file_append(utf8_file, dc_str_from_range(output, output_cursor), err));
    }
    utf8_file->path = utf16_file->path;
    *file = utf8_file;
    return DECREST_OK;
}
