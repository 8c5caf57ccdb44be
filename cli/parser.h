/* Parsing the command line into the variables that a command's options point to. */
#ifndef CLI_PARSER_H
#define CLI_PARSER_H

#include "command.h"

/* The options that every command accepts. */
extern const cli_option_group cli_general_group;
extern struct cli_general_options {
    bool prints_json, is_quiet, prints_help, prints_version;
} cli_general;

/* Returns the first error, but still stores the valid options that follow it, such as --json. With
 * --help it stores no other option, so that the help shows the defaults. The caller frees
 * operands->items. */
decrest_status cli_parse_arguments(const cli_command *command, int argc, char **argv,
                                   decrest_strings *operands, decrest_error *err);

/* Parses `value` into the destination of `option`. */
decrest_status cli_store_value(const cli_option *option, const char *value, decrest_error *err);

/* Indexes the options of all the command's groups, then the general ones. NULL past the last. */
const cli_option *cli_get_option(const cli_command *command, int index);

/* Writes the choices of `option` as "a, b or c". */
void cli_format_choices(const cli_option *option, char *buffer, size_t capacity);

#endif
