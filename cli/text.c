#include "text.h"

#include <decrest/results.h>

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 80, ESCAPE_SEQUENCE_LENGTH = 4 };

void *cli_check_alloc(void *memory)
{
    if (!memory) {
        fputs("decrest: out of memory; free memory and retry\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *cli_resize_array(void *items, size_t count, size_t item_size)
{
    size_t size;
    return cli_check_alloc(__builtin_mul_overflow(count, item_size, &size) ? NULL
                                                                           : realloc(items, size));
}

char *cli_copy_string(const char *text, size_t length)
{
    return memcpy(cli_check_alloc(calloc(length + 1, 1)), text, length);
}

decrest_status cli_fail(decrest_error *err, decrest_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
    return status;
}

char *cli_escape_text(const char *text)
{
    size_t capacity = ESCAPE_SEQUENCE_LENGTH * strlen(text) + 1;
    return decrest_escape_text(text, cli_check_alloc(malloc(capacity)), capacity);
}

size_t cli_count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80; /* not a continuation byte */
    return count;
}

void cli_print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line;
    if (vasprintf(&line, format, arguments) < 0)
        line = NULL;
    va_end(arguments);
    char *escaped_text = cli_escape_text(cli_check_alloc(line));
    puts(escaped_text);
    free(escaped_text);
    free(line);
}

void cli_print_paragraph(size_t indent, const char *text)
{
    char *escaped_text = cli_escape_text(text), *state = NULL;
    size_t column = indent;
    for (char *word = strtok_r(escaped_text, " ", &state); word;
         word = strtok_r(NULL, " ", &state)) {
        size_t width = cli_count_characters(word);
        if (column > indent && column + 1 + width > LINE_WIDTH) {
            printf("\n%*s", (int)indent, "");
            column = indent;
        }
        printf("%s%s", column > indent ? " " : "", word);
        column += width + (column > indent);
    }
    putchar('\n');
    free(escaped_text);
}

void cli_print_labeled_paragraph(const char *prefix, const char *text)
{
    fputs(prefix, stdout);
    cli_print_paragraph(strlen(prefix), text);
}

void cli_print_notes(decrest_strings notes)
{
    for (size_t i = 0; i < notes.count; i++)
        cli_print_labeled_paragraph("Note: ", notes.items[i]);
}

void cli_log(const char *format, ...)
{
    char line[sizeof(decrest_error) + LINE_WIDTH],
        escaped_text[ESCAPE_SEQUENCE_LENGTH * sizeof line];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", decrest_escape_text(line, escaped_text, sizeof escaped_text));
}

void cli_log_warnings(decrest_strings warnings)
{
    for (size_t i = 0; i < warnings.count; i++)
        cli_log("warning: %s", warnings.items[i]);
}
