#include "help.h"

#include "parser.h"
#include "table.h"

enum { HELP_COLUMN = 28 };

static void print_option(const cli_option *option)
{
    int column = option->short_flag ? printf("  -%c, ", option->short_flag) : printf("      ");
    column += printf("%s", option->flag);
    if (option->value_name)
        column += printf(" %s", option->value_name);
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");

    char choices[256] = "", default_text[64] = "", text[1024];
    if (option->choice) {
        cli_format_choices(option, choices, sizeof choices);
        snprintf(default_text, sizeof default_text, " (default: %s)",
                 option->get_choices()[*option->choice]);
    } else if (option->integer && *option->integer) {
        snprintf(default_text, sizeof default_text, " (default: %u)", *option->integer);
    } else if (option->number && *option->number > 0) {
        snprintf(default_text, sizeof default_text, " (default: %g)",
                 *option->number / option->unit->scale);
    }
    snprintf(text, sizeof text, "%s%s%s%s", option->help, *choices ? ": " : "", choices,
             default_text);
    cli_print_paragraph(HELP_COLUMN, text);
}

static void print_group(const cli_option_group *group)
{
    printf("\n%s:\n", group->title);
    for (const cli_option *option = group->options; option->flag; option++)
        print_option(option);
}

static void print_usage(const cli_command *command)
{
    printf("Usage: decrest %s", command->name);
    for (const char *const *operand = command->operands; *operand; operand++)
        printf(" %s", *operand);
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++)
        if (option->is_required)
            printf(" %s %s", option->flag, option->value_name);
    puts(" [OPTION]...");
}

void cli_print_command_help(const cli_command *command)
{
    print_usage(command);
    printf("%s.\n\n", command->summary);
    cli_print_paragraph(0, command->description);
    for (const cli_option_group *const *group = command->groups; *group; group++)
        print_group(*group);
    print_group(&cli_general_group);
    printf("\nExample:\n  %s\n", command->example);
}

void cli_print_overview(const cli_command *const *commands)
{
    puts("Usage: decrest COMMAND [OPTION]...\n"
         "Find the current bursts in a model's NPU schedule, and split them.\n\n"
         "Commands:");
    cli_table table = {0};
    for (const cli_command *const *command = commands; *command; command++) {
        cli_table_add_left(&table, (*command)->name);
        cli_table_add_left(&table, (*command)->summary);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    print_group(&cli_general_group);
    putchar('\n');
    cli_print_paragraph(0, "Results go to stdout and progress to stderr. The exit status is 0 on "
                           "success, 1 on failure and 2 on a usage error. Each metric is labeled "
                           "measured, compiled (read from the NPU compiler's schedule), estimated "
                           "or simulated. 'decrest COMMAND --help' lists a command's options.");
    puts("\nExample:\n  decrest split model.onnx -o model.split.onnx --soc sm8650");
}
