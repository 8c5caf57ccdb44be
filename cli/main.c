/* The decrest command: selects a subcommand, runs it, and outputs its result. */
#include "help.h"
#include "parser.h"
#include "platform.h"
#include "shared_options.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

extern const cli_command cli_scan, cli_split, cli_verify, cli_trace, cli_compare, cli_calibrate,
    cli_run, cli_ab_test, cli_status, cli_simulate, cli_sweep, cli_fit, cli_doctor;

#ifdef CLI_DEVICE_BUILD
static const cli_command *const commands[] = {&cli_run, &cli_ab_test, &cli_status, NULL};
#else
static const cli_command *const commands[] = {
    &cli_scan,    &cli_split,  &cli_verify,   &cli_trace, &cli_compare, &cli_calibrate, &cli_run,
    &cli_ab_test, &cli_status, &cli_simulate, &cli_sweep, &cli_fit,     &cli_doctor,    NULL};
#endif

/* Parses the general options when the first argument is not a command. */
static const cli_command no_command = {.name = "", .operands = {"COMMAND..."}};

static const cli_command *running_command;

static const cli_command *find_command(const char *name)
{
    for (const cli_command *const *command = commands; name && *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return &no_command;
}

static const char *find_flag(const cli_command *command, const char *field)
{
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++)
        if (option->field && strcmp(option->field, field) == 0)
            return option->flag;
    return NULL;
}

/* A decrest_option_namer. Commands may have different flags for a field of the same name, so the
 * running command takes precedence. */
static const char *get_flag_for_field(const char *field)
{
    const char *flag = find_flag(running_command, field);
    for (const cli_command *const *command = commands; !flag && *command; command++)
        flag = find_flag(*command, field);
    return flag;
}

/* Each argument may be a path, NAME=PATH, MODEL:PATH, or "-" for standard input. */
static decrest_status check_report_conflicts(decrest_strings arguments, decrest_error *err)
{
    for (size_t i = 0; i < arguments.count; i++) {
        const char *argument = arguments.items[i], *separator = strchr(argument, '=');
        const char *colon = strchr(argument, ':');
        const char *paths[] = {strcmp(argument, "-") == 0 ? "/dev/stdin" : argument,
                               separator ? separator + 1 : argument, colon ? colon + 1 : argument};
        CLI_TRY(decrest_report_check(cli_report_path, (decrest_strings){paths, 3}, err));
    }
    return DECREST_OK;
}

/* Fails if the report would replace a file that any other argument names. */
static decrest_status check_report_path(const cli_command *command, decrest_strings operands,
                                        decrest_error *err)
{
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++) {
        if (option->list)
            CLI_TRY(check_report_conflicts(
                option->model_values ? *option->model_values : *option->list, err));
        else if (option->string && *option->string && option->string != &cli_report_path)
            CLI_TRY(check_report_conflicts((decrest_strings){option->string, 1}, err));
    }
    return check_report_conflicts(operands, err);
}

/* Prints `result` as text, or with --json stores its JSON in *json. Then returns `run_status` if
 * that is an error, or else writes the requested files. */
static decrest_status output_result(const cli_command *command, decrest_strings operands,
                                    const void *result, decrest_status run_status, char **json,
                                    decrest_error *err)
{
    if (cli_general.prints_json)
        CLI_TRY(command->format_json(result, json, err));
    else
        command->print_text(result);
    CLI_TRY(run_status);
    if (cli_waveform_path)
        CLI_TRY(command->write_waveform(result, cli_waveform_path, err));
    if (cli_report_path)
        CLI_TRY(command->write_report(result, operands.items[0], cli_report_path, err));
    return DECREST_OK;
}

static decrest_status run_command(const cli_command *command, decrest_strings operands, char **json,
                                  decrest_error *err)
{
    if (cli_report_path)
        CLI_TRY(check_report_path(command, operands, err));
    void *result = NULL;
    decrest_status status = command->run(operands, &result, err);
    if (result)
        status = output_result(command, operands, result, status, json, err);
    decrest_free(result);
    return status;
}

/* --help and --version take precedence over an error in `parse_status`. */
static decrest_status dispatch_command(const cli_command *command, decrest_status parse_status,
                                       decrest_strings operands, char **json, decrest_error *err)
{
    if (command == &no_command && operands.count) {
        const char *name = operands.items[0];
        if (find_command(name) == &no_command)
            return cli_fail(err, DECREST_BAD_ARGUMENT, "unknown command \"%s\"", name);
        return cli_fail(err, DECREST_BAD_ARGUMENT, "the command \"%s\" must precede the options",
                        name);
    }
    if (cli_general.prints_help && command == &no_command)
        cli_print_overview(commands);
    else if (cli_general.prints_help)
        cli_print_command_help(command);
    else if (cli_general.prints_version && cli_general.prints_json)
        puts("{\n  \"version\": \"" DECREST_VERSION "\"\n}");
    else if (cli_general.prints_version)
        puts("decrest " DECREST_VERSION);
    else if (parse_status == DECREST_OK && command->run)
        return run_command(command, operands, json, err);
    else
        return parse_status;
    return DECREST_OK;
}

/* `result_json` is the partial result, or NULL. */
static void print_failure(const cli_command *command, const char *result_json,
                          const decrest_error *failure)
{
    fflush(stdout); /* so that the error follows a partial result */
    cli_log("decrest: %s", failure->message);
    if (failure->status == DECREST_BAD_ARGUMENT)
        cli_log("See 'decrest %s%s--help'.", command->name, *command->name ? " " : "");
    if (!cli_general.prints_json)
        return;
    char *json;
    decrest_error err;
    if (decrest_error_to_json(failure, result_json, &json, &err) == DECREST_OK)
        fputs(json, stdout);
    else
        cli_log("decrest: %s", err.message);
    decrest_free(json);
}

static bool flush_stdout(void)
{
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    cli_log("decrest: cannot write to stdout: %s", strerror(errno ? errno : EIO));
    return false;
}

int main(int argc, char **argv)
{
    argv = cli_initialize_process(&argc, argv);
    cli_install_signal_handlers();

    const cli_command *command = find_command(argc > 1 ? argv[1] : NULL);
    running_command = command;
    decrest_set_option_namer(get_flag_for_field);
    if (command->set_defaults)
        command->set_defaults();

    int skipped_count = command == &no_command ? 0 : 1;
    decrest_strings operands = {0};
    decrest_error err = {0};
    char *json = NULL;
    decrest_status status =
        cli_parse_arguments(command, argc - skipped_count, argv + skipped_count, &operands, &err);
    status = dispatch_command(command, status, operands, &json, &err);
    if (status != DECREST_OK)
        print_failure(command, json, &err);
    else if (json)
        fputs(json, stdout);
    decrest_free(json);
    free((void *)operands.items);

    if (flush_stdout() && status == DECREST_OK)
        return EXIT_SUCCESS;
    return status == DECREST_BAD_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}
