/* The output of --help, in the layout that help2man parses. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "command.h"

void cli_print_command_help(const cli_command *command);

/* `commands` is NULL-terminated. */
void cli_print_overview(const cli_command *const *commands);

#endif
