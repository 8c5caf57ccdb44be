#include "sweep/journal.h"

#include "base/file.h"
#include "base/options.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static void close_journal(void *memory)
{
    const dc_journal *journal = memory;
    if (journal->descriptor >= 0)
        close(journal->descriptor);
}

static decrest_status format_header(dc_pool *pool, const dc_sweep_settings *settings,
                                    dc_str *header, decrest_error *err)
{
    dc_buffer buffer = {.pool = pool};
    const char *signature;
    DC_CHECK_ALLOC(signature = dc_format(pool, DC_SWEEP_SIGNATURE "%d\n", DC_SWEEP_FORMAT_VERSION));
    dc_buffer_append(&buffer, dc_str_from_cstr(signature));
    dc_sweep_settings_serialize(settings, &buffer);
    dc_sweep_csv_append_header(&buffer);
    DC_CHECK_ALLOC(!buffer.has_failed);
    *header = dc_buffer_get_str(&buffer);
    return DECREST_OK;
}

/* Call this directly after open(), whose failure it reports from errno. */
static decrest_status lock_file(const dc_journal *journal, decrest_error *err)
{
    if (journal->descriptor < 0)
        return dc_fail_errno(err, "write", journal->path);
    if (flock(journal->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return dc_fail(err, DECREST_BUSY,
                       "%s: another sweep is writing it; wait until that finishes", journal->path);
    return DECREST_OK;
}

static bool has_steps(dc_str text)
{
    size_t row_count = 0;
    while (text.size && row_count < 2) /* the first row is the column header */
        row_count += dc_csv_row_has_data(dc_consume_line(&text), ',');
    return row_count == 2;
}

static decrest_status check_header(const dc_journal *journal, dc_str text, decrest_error *err)
{
    dc_str header = journal->header;
    for (size_t line_number = 1; header.size; line_number++) {
        dc_str actual_line = dc_consume_line(&text), expected_line = dc_consume_line(&header);
        if (!dc_str_equal(actual_line, expected_line))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s:%zu: the line is \"%.*s\"; expected \"%.*s\"; resume with the same "
                           "settings, or change %s. The supply was not modified",
                           journal->path, line_number, DC_CELL_ARG(actual_line),
                           DC_CELL_ARG(expected_line), DC_OPTION(output_path));
    }
    return DECREST_OK;
}

static decrest_status read_saved_steps(dc_pool *pool, dc_journal *journal, decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, journal->path, &file, err));
    dc_str text = file->bytes, signature = dc_str_from_cstr(DC_SWEEP_SIGNATURE);
    /* An interrupted write may have left only a prefix of the signature. */
    signature.size = signature.size < text.size ? signature.size : text.size;
    if (text.size > DC_MAX_SWEEP_FILE_BYTES ||
        !dc_str_equal((dc_str){text.data, signature.size}, signature))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: this is not an unmodified sweep file, so it is neither resumed nor "
                       "replaced; change %s",
                       journal->path, DC_OPTION(output_path));
    while (text.size && text.data[text.size - 1] != '\n')
        text.size--;
    if (!has_steps(text))
        return DECREST_OK;
    DC_TRY(check_header(journal, text, err));
    journal->valid_size = text.size;
    return dc_sweep_csv_parse(pool, journal->path, text, &journal->saved_steps, err);
}

decrest_status dc_journal_open(dc_pool *pool, const dc_sweep_settings *settings,
                               dc_journal **result, decrest_error *err)
{
    dc_journal *journal;
    DC_CHECK_ALLOC(journal = dc_pool_alloc_resource(pool, sizeof *journal, close_journal));
    *journal = (dc_journal){.path = settings->options->output_path, .descriptor = -1};
    *result = journal;
    DC_TRY(format_header(pool, settings, &journal->header, err));
    journal->descriptor = open(journal->path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (journal->descriptor < 0 && errno == ENOENT)
        return DECREST_OK;
    DC_TRY(lock_file(journal, err));
    return read_saved_steps(pool, journal, err);
}

static decrest_status append_and_sync(dc_journal *journal, dc_str bytes, decrest_error *err)
{
    for (size_t offset = 0; offset < bytes.size;) {
        ssize_t written_size = pwrite(journal->descriptor, bytes.data + offset, bytes.size - offset,
                                      (off_t)(journal->valid_size + offset));
        if (written_size < 0 && errno != EINTR)
            return dc_fail_errno(err, "write", journal->path);
        offset += written_size > 0 ? (size_t)written_size : 0;
    }
    if (fsync(journal->descriptor) != 0)
        return dc_fail_errno(err, "write", journal->path);
    journal->valid_size += bytes.size;
    return DECREST_OK;
}

decrest_status dc_journal_begin(dc_journal *journal, decrest_error *err)
{
    if (journal->descriptor < 0) {
        journal->descriptor = open(journal->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        DC_TRY(lock_file(journal, err));
    }
    if (ftruncate(journal->descriptor, (off_t)journal->valid_size) != 0)
        return dc_fail_errno(err, "write", journal->path);
    return journal->valid_size ? DECREST_OK : append_and_sync(journal, journal->header, err);
}

decrest_status dc_journal_append_step(dc_pool *pool, dc_journal *journal, const dc_sweep_step *step,
                                      decrest_error *err)
{
    dc_buffer row = {.pool = pool};
    dc_sweep_csv_append_row(&row, step);
    DC_CHECK_ALLOC(!row.has_failed);
    return append_and_sync(journal, dc_buffer_get_str(&row), err);
}
