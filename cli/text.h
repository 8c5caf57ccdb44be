/* Printing and error handling. These functions escape what they print with decrest_escape_text,
 * since names and messages may hold any bytes of an input file. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <decrest/base.h>

#include <stdio.h>

/* With GCC on Windows, the "printf" archetype has no %zu. */
#ifdef __clang__
#define CLI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CLI_PRINTF(format_index)                                                                   \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#endif

#define CLI_ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))

/* Returns from the calling function when `call` fails. */
#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        decrest_status try_status = (call);                                                        \
        if (try_status != DECREST_OK)                                                              \
            return try_status;                                                                     \
    } while (0)

/* Returns `memory`, or exits with status 1 if it is NULL. */
void *cli_check_alloc(void *memory) __attribute__((returns_nonnull));

/* Like reallocarray and strndup, which some targets lack, but they exit if out of memory. */
void *cli_resize_array(void *items, size_t count, size_t item_size);
char *cli_copy_string(const char *text, size_t length);

/* Fills in *err and returns `status`. */
decrest_status cli_fail(decrest_error *err, decrest_status status, const char *format, ...)
    CLI_PRINTF(3);

/* Returns an escaped copy for the caller to free. */
char *cli_escape_text(const char *text);

/* `text` must be valid UTF-8. */
size_t cli_count_characters(const char *text);

/* Prints to stdout, and adds a newline. */
void cli_print_line(const char *format, ...) CLI_PRINTF(1);

/* Prints `text` to stdout, wrapped at 80 columns and indented by `indent`. The cursor must already
 * be in that column. */
void cli_print_paragraph(size_t indent, const char *text);

/* Prints `prefix` and then `text`, with a hanging indent. */
void cli_print_labeled_paragraph(const char *prefix, const char *text);

void cli_print_notes(decrest_strings notes);

/* Prints a line to stderr. It does not allocate, so it cannot exit while a child process runs or a
 * power supply is at a lowered voltage. */
void cli_log(const char *format, ...) CLI_PRINTF(1);

/* Prints to stderr, even with --quiet or --json. */
void cli_log_warnings(decrest_strings warnings);

#endif
