/* The description of a command, which drives its parser, its help and its output.
 *
 * To add an option, add a row to a group. To add a command, define a cli_command in a new file and
 * list it in main.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "text.h"
#include "units.h"

typedef struct {
    const char *flag;       /* such as "--rate"; NULL terminates a list of options */
    char short_flag;        /* such as 'o', or 0 */
    const char *value_name; /* in the help, such as "FILE"; NULL if the option takes no value */
    const char *help;       /* the help appends the default of a choice, or of a number above 0 */

    /* The field of the library's options that it sets, or NULL. Where a message of the library
     * names that field, the command shows `flag`. */
    const char *field;

    bool *is_set; /* if not NULL, set to true when the option appears */

    /* The destination of the value. An option with a `value_name` has exactly one. */
    const char **string;
    decrest_strings *list; /* each occurrence appends */
    uint32_t *integer;
    int32_t *signed_integer;
    double *number;   /* finite and not negative; multiplied by unit->scale */
    unsigned *choice; /* an index into get_choices() */

    bool is_required;                        /* for `string` */
    bool is_comma_separated;                 /* for `list` */
    bool is_positive;                        /* for `integer` and `number`: rejects 0 */
    const cli_unit *unit;                    /* for `number` */
    const char *const *(*get_choices)(void); /* for `choice`; NULL-terminated */

    /* CLI_PER_MODEL, if each model may have its own value. The parser then only collects the
     * arguments here; see model_options.h. */
    decrest_strings *model_values;
} cli_option;

#define CLI_PER_MODEL (&(decrest_strings){0})

typedef struct {
    const char *title;
    const cli_option *options;
} cli_option_group;

enum { CLI_MAX_OPERANDS = 3, CLI_MAX_GROUPS = 8 };

typedef struct {
    const char *name;
    const char *operands[CLI_MAX_OPERANDS + 1]; /* the last repeats if it ends in "..." */
    const char *summary, *description, *example;
    const cli_option_group *groups[CLI_MAX_GROUPS + 1];

    /* Optional. Called before parsing. */
    void (*set_defaults)(void);

    /* Sets *result, which the caller frees with decrest_free. A failure may leave a partial result,
     * which is printed before the error. */
    decrest_status (*run)(decrest_strings operands, void **result, decrest_error *err);

    void (*print_text)(const void *result);
    decrest_status (*format_json)(const void *result, char **json, decrest_error *err);

    /* Only for a command with --waveform or --report. */
    decrest_status (*write_waveform)(const void *result, const char *path, decrest_error *err);
    decrest_status (*write_report)(const void *result, const char *subject, const char *path,
                                   decrest_error *err);
} cli_command;

#endif
