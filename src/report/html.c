/* Filling in the template page.html, and writing it. */
#include "base/output.h"

#include <decrest/report.h>
#include <decrest/results.h>

extern const char dc_report_page[]; /* page.html, with its style sheet and script inlined */

typedef struct {
    const char *characters;
    const char *replacements[2]; /* one for each of `characters` */
} html_escapes;

static const html_escapes text_escapes = {"<&", {"&lt;", "&amp;"}};

/* Without "<", the JSON cannot close its <script> element. */
static const html_escapes json_escapes = {"<", {"\\u003c"}};

static decrest_status write_escaped(dc_output *output, const char *text,
                                    const html_escapes *escapes, decrest_error *err)
{
    for (;; text++) {
        size_t size = strcspn(text, escapes->characters);
        DC_TRY(dc_output_write(output, (dc_str){text, size}, NULL, err));
        text += size;
        if (!*text)
            return DECREST_OK;
        ptrdiff_t index = strchr(escapes->characters, *text) - escapes->characters;
        DC_TRY(dc_output_write(output, dc_str_from_cstr(escapes->replacements[index]), NULL, err));
    }
}

static decrest_status write_html(dc_pool *pool, const char *path, const decrest_report *report,
                                 decrest_error *err)
{
    const struct {
        const char *placeholder, *text;
        const html_escapes *escapes;
    } substitutions[] = {
        {"{{command}}", report->command, &text_escapes},
        {"{{subject}}", report->subject, &text_escapes},
        {"{{verdict}}", report->verdict, &text_escapes},
        {"{{json}}", report->json, &json_escapes},
    };
    dc_outputs outputs = {.pool = pool};
    dc_output *output;
    DC_TRY(dc_output_open(&outputs, path, &output, err));
    const char *template_cursor = dc_report_page;
    for (const char *match = strstr(template_cursor, "{{"); match;
         match = strstr(match + 1, "{{")) {
        for (size_t i = 0; i < DC_ARRAY_SIZE(substitutions); i++) {
            size_t length = strlen(substitutions[i].placeholder);
            if (strncmp(match, substitutions[i].placeholder, length) != 0)
                continue;
            DC_TRY(dc_output_write(output, dc_str_from_range(template_cursor, match), NULL, err));
            DC_TRY(write_escaped(output, substitutions[i].text, substitutions[i].escapes, err));
            template_cursor = match + length;
        }
    }
    DC_TRY(dc_output_write(output, dc_str_from_cstr(template_cursor), NULL, err));
    return dc_outputs_commit(&outputs, err);
}

decrest_status decrest_report_write(const char *path, const decrest_report *report,
                                    decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = write_html(pool, path, report, err);
    dc_pool_free(pool);
    return status;
}

decrest_status decrest_report_check(const char *path, decrest_strings protected_paths,
                                    decrest_error *err)
{
    DC_TRY(decrest_check_output_path(path, ".html", protected_paths, err));

    /* Create the temporary file and discard it, to test that the directory is writable. */
    dc_outputs outputs = {0};
    dc_output *output;
    DC_CHECK_ALLOC(outputs.pool = dc_pool_new(NULL));
    decrest_status status = dc_output_open(&outputs, path, &output, err);
    dc_pool_free(outputs.pool);
    return status;
}
