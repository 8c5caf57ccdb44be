/* decrest doctor: tests each dependency (a decrest_part), and prints its status. */
#include "shared_options.h"

#include <decrest/results.h>

static decrest_status run_doctor(decrest_strings operands, void **result, decrest_error *err)
{
    (void)operands;
    decrest_target target = cli_get_target();
    decrest_doctor_result *diagnosis;
    CLI_TRY(decrest_doctor(&target, &diagnosis, err));
    cli_log_warnings(diagnosis->warnings);
    *result = diagnosis;
    for (size_t i = 0; i < diagnosis->part_count; i++) {
        const decrest_part *component = &diagnosis->parts[i];
        if (!component->works && !component->is_optional)
            return cli_fail(err, DECREST_MISSING, "%s does not work, and is needed for %s",
                            component->name, component->needed_for);
    }
    return DECREST_OK;
}

static void print_text(const void *result)
{
    const decrest_doctor_result *diagnosis = result;
    for (size_t i = 0; i < diagnosis->part_count; i++) {
        const decrest_part *component = &diagnosis->parts[i];
        const char *state = component->works ? "ok" : component->is_optional ? "absent" : "MISSING";
        cli_print_line("%-9s%s (for %s)", state, component->name, component->needed_for);
        cli_print_line("%-9s%s", "", component->detail);
    }
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_doctor_result_to_json(result, json, err);
}

const cli_command cli_doctor = {
    .name = "doctor",
    .summary = "Show what is installed, what is missing, and how to get it",
    .description = "Loads each dependency, and compiles a small model for each SoC. Fails if a "
                   "required dependency does not work.",
    .example = "decrest doctor --soc sm8650,sm8750",
    .groups = {&cli_target_group},
    .run = run_doctor,
    .print_text = print_text,
    .format_json = format_json,
};
