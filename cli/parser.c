#include "parser.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct cli_general_options cli_general;

const cli_option_group cli_general_group = {
    "General options",
    (const cli_option[]){
        {.flag = "--json",
         .help = "print the result, or the error, as one JSON object",
         .is_set = &cli_general.prints_json},
        {.flag = "--quiet",
         .short_flag = 'q',
         .help = "do not print progress messages",
         .is_set = &cli_general.is_quiet},
        {.flag = "--help",
         .short_flag = 'h',
         .help = "show this help",
         .is_set = &cli_general.prints_help},
        {.flag = "--version", .help = "show the version", .is_set = &cli_general.prints_version},
        {0},
    },
};

static void append_string(decrest_strings *list, const char *item)
{
    const char **items = cli_resize_array((void *)list->items, list->count + 1, sizeof item);
    items[list->count++] = item;
    list->items = items;
}

static decrest_status reject_value(const cli_option *option, const char *value,
                                   const char *expected, decrest_error *err)
{
    return cli_fail(err, DECREST_BAD_ARGUMENT, "%s is \"%s\"; expected %s", option->flag, value,
                    expected);
}

static decrest_status parse_comma_separated(const cli_option *option, const char *value,
                                            decrest_error *err)
{
    for (const char *item = value;; item++) {
        item += strspn(item, " ");
        size_t length = strcspn(item, ",");
        if (length == 0)
            return reject_value(option, value, "a comma-separated list without empty items", err);
        append_string(option->list, cli_copy_string(item, length));
        item += length;
        if (!*item)
            return DECREST_OK;
    }
}

static decrest_status parse_integer(const cli_option *option, const char *value, decrest_error *err)
{
    char *end;
    long long integer = strtoll(value, &end, 10);
    if (*end || integer < (option->is_positive ? 1 : 0) || integer > UINT32_MAX)
        return reject_value(option, value,
                            option->is_positive ? "an integer from 1 to 4294967295"
                                                : "an integer from 0 to 4294967295",
                            err);
    *option->integer = (uint32_t)integer;
    return DECREST_OK;
}

static decrest_status parse_signed_integer(const cli_option *option, const char *value,
                                           decrest_error *err)
{
    char *end;
    long long integer = strtoll(value, &end, 10);
    if (*end || integer < INT32_MIN || integer > INT32_MAX)
        return reject_value(option, value, "an integer from -2147483648 to 2147483647", err);
    *option->signed_integer = (int32_t)integer;
    return DECREST_OK;
}

/* The unit's symbol may follow the number, as in "4%". */
static decrest_status parse_number(const cli_option *option, const char *value, decrest_error *err)
{
    char *end;
    double number = strtod(value, &end);
    bool is_number = end != value && (!*end || strcmp(end, option->unit->symbol) == 0);
    if (!is_number || !isfinite(number) || number < 0 || (option->is_positive && number == 0))
        return reject_value(option, value,
                            option->is_positive ? "a number above 0, such as 1.5"
                                                : "a number of at least 0, such as 1.5",
                            err);
    *option->number = number * option->unit->scale;
    return DECREST_OK;
}

void cli_format_choices(const cli_option *option, char *buffer, size_t capacity)
{
    const char *const *choices = option->get_choices();
    for (size_t i = 0, length = 0; choices[i] && length < capacity; i++) {
        const char *separator = i == 0 ? "" : choices[i + 1] ? ", " : " or ";
        length +=
            (size_t)snprintf(buffer + length, capacity - length, "%s%s", separator, choices[i]);
    }
}

static decrest_status parse_choice(const cli_option *option, const char *value, decrest_error *err)
{
    const char *const *choices = option->get_choices();
    for (unsigned i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], value) == 0) {
            *option->choice = i;
            return DECREST_OK;
        }
    }
    char expected[256];
    cli_format_choices(option, expected, sizeof expected);
    return reject_value(option, value, expected, err);
}

decrest_status cli_store_value(const cli_option *option, const char *value, decrest_error *err)
{
    if (option->is_set)
        *option->is_set = true;
    if (!option->value_name)
        return DECREST_OK;
    if (!*value)
        return reject_value(option, value, option->value_name, err);
    if (option->integer)
        return parse_integer(option, value, err);
    if (option->signed_integer)
        return parse_signed_integer(option, value, err);
    if (option->number)
        return parse_number(option, value, err);
    if (option->choice)
        return parse_choice(option, value, err);
    if (option->is_comma_separated)
        return parse_comma_separated(option, value, err);
    if (option->list)
        append_string(option->list, value);
    else
        *option->string = value;
    return DECREST_OK;
}

const cli_option *cli_get_option(const cli_command *command, int index)
{
    for (const cli_option_group *const *group = command->groups;; group++) {
        const cli_option *option = (*group ? *group : &cli_general_group)->options;
        for (; option->flag; option++, index--)
            if (index == 0)
                return option;
        if (!*group)
            return NULL;
    }
}

/* Return values of getopt_long, other than the short flags. */
enum { OPERAND_CODE = 1, UNKNOWN_CODE = '?', MISSING_VALUE_CODE = ':', FIRST_LONG_FLAG_CODE = 256 };

static int get_option_code(const cli_option *option, int index)
{
    return option->short_flag ? option->short_flag : FIRST_LONG_FLAG_CODE + index;
}

static const cli_option *find_option_by_code(const cli_command *command, int code)
{
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++)
        if (get_option_code(option, i) == code)
            return option;
    return NULL;
}

/* `code` is the return value of getopt_long, and `argument` the last argument that it consumed. */
static decrest_status handle_option(const cli_command *command, int code, const char *argument,
                                    decrest_error *err)
{
    int option_code = code == UNKNOWN_CODE || code == MISSING_VALUE_CODE ? optopt : code;
    const cli_option *option = find_option_by_code(command, option_code);
    if (!option && option_code)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "unknown option -%c", option_code);
    if (!option)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "unknown option %s", argument);
    if (code == MISSING_VALUE_CODE)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "%s requires a value: %s %s", option->flag,
                        option->flag, option->value_name);
    if (code == UNKNOWN_CODE)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "%s takes no value", option->flag);
    if (!option->model_values)
        return cli_store_value(option, optarg, err);
    append_string(option->model_values, optarg);
    return DECREST_OK;
}

static decrest_status check_required_arguments(const cli_command *command, decrest_strings operands,
                                               decrest_error *err)
{
    size_t expected_count = 0;
    while (command->operands[expected_count])
        expected_count++;
    if (operands.count < expected_count) {
        const char *name = command->operands[operands.count];
        return cli_fail(err, DECREST_BAD_ARGUMENT, "missing operand %.*s", (int)strcspn(name, "."),
                        name);
    }
    bool is_variadic = expected_count && strstr(command->operands[expected_count - 1], "...");
    if (operands.count > expected_count && !is_variadic)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "unexpected operand \"%s\"",
                        operands.items[expected_count]);
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++)
        if (option->is_required && !*option->string)
            return cli_fail(err, DECREST_BAD_ARGUMENT, "missing option %s %s", option->flag,
                            option->value_name);
    return DECREST_OK;
}

typedef struct {
    char *short_options;
    struct option *long_options;
} getopt_tables;

static getopt_tables build_getopt_tables(const cli_command *command)
{
    int option_count = 0;
    while (cli_get_option(command, option_count))
        option_count++;
    getopt_tables tables = {
        .short_options = cli_check_alloc(calloc((size_t)option_count + 2, 2)),
        .long_options = cli_check_alloc(calloc((size_t)option_count + 1, sizeof(struct option))),
    };
    /* "-" returns operands in order, and ":" suppresses getopt's error messages. */
    char *end = tables.short_options;
    *end++ = '-';
    *end++ = ':';
    for (int i = 0; i < option_count; i++) {
        const cli_option *option = cli_get_option(command, i);
        tables.long_options[i] = (struct option){
            .name = option->flag + strlen("--"),
            .has_arg = option->value_name ? required_argument : no_argument,
            .val = get_option_code(option, i),
        };
        if (option->short_flag)
            end += sprintf(end, "%c%s", option->short_flag, option->value_name ? ":" : "");
    }
    return tables;
}

static int read_next_code(getopt_tables tables, int argc, char **argv)
{
    return getopt_long(argc, argv, tables.short_options, tables.long_options, NULL);
}

static bool has_help_flag(getopt_tables tables, int argc, char **argv)
{
    int code;
    do
        code = read_next_code(tables, argc, argv);
    while (code != -1 && code != 'h');
    optind = 0; /* resets getopt */
    return code == 'h';
}

static decrest_status store_arguments(const cli_command *command, getopt_tables tables, int argc,
                                      char **argv, decrest_strings *operands, decrest_error *err)
{
    decrest_status status = DECREST_OK;
    decrest_error ignored_error;
    for (int code; (code = read_next_code(tables, argc, argv)) != -1;) {
        if (code == OPERAND_CODE)
            append_string(operands, optarg);
        else if (status == DECREST_OK)
            status = handle_option(command, code, argv[optind - 1], err);
        else
            handle_option(command, code, argv[optind - 1], &ignored_error);
    }
    for (int i = optind; i < argc; i++) /* after "--" */
        append_string(operands, argv[i]);
    return status == DECREST_OK ? check_required_arguments(command, *operands, err) : status;
}

decrest_status cli_parse_arguments(const cli_command *command, int argc, char **argv,
                                   decrest_strings *operands, decrest_error *err)
{
    getopt_tables tables = build_getopt_tables(command);
    decrest_status status = DECREST_OK;
    cli_general.prints_help = has_help_flag(tables, argc, argv);
    if (!cli_general.prints_help)
        status = store_arguments(command, tables, argc, argv, operands, err);
    free(tables.short_options);
    free(tables.long_options);
    return status;
}
