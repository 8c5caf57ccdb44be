#include "model_options.h"

#include "parser.h"

#include <stdlib.h>
#include <string.h>

static size_t count_items(decrest_strings values)
{
    size_t count = values.count;
    for (size_t i = 0; i < values.count; i++)
        for (const char *comma = values.items[i]; (comma = strchr(comma, ',')); comma++)
            count++;
    return count;
}

/* Returns a copy of one of the comma-separated items of all `values`, for the caller to free. */
static char *copy_item(decrest_strings values, size_t item_index)
{
    const char *item = values.items[0];
    for (size_t i = 0, value_index = 0; i < item_index; i++) {
        const char *comma = strchr(item, ',');
        item = comma ? comma + 1 : values.items[++value_index];
    }
    item += strspn(item, " ");
    return cli_copy_string(item, strcspn(item, ","));
}

static decrest_status apply_item(const cli_option *option, decrest_strings values,
                                 size_t model_count, size_t model_index, decrest_error *err)
{
    size_t item_count = count_items(values);
    if (item_count != 1 && item_count != model_count)
        return cli_fail(err, DECREST_BAD_ARGUMENT,
                        "%s has %zu values for %zu model%s; expected one value, or one for each "
                        "model in order",
                        option->flag, item_count, model_count, model_count == 1 ? "" : "s");
    char *item = copy_item(values, item_count == 1 ? 0 : model_index);
    decrest_status status =
        strcmp(item, "none") == 0 ? DECREST_OK : cli_store_value(option, item, err);
    free(item);
    return status;
}

static decrest_status apply_scalar(const cli_option *option, size_t model_count, size_t model_index,
                                   decrest_error *err)
{
    decrest_strings values = *option->model_values;
    if (model_count > 1)
        return apply_item(option, values, model_count, model_index, err);
    for (size_t i = 0; i < values.count; i++)
        CLI_TRY(apply_item(option, (decrest_strings){&values.items[i], 1}, 1, 0, err));
    return DECREST_OK;
}

/* The length of the "MODEL:" with which `value` selects this model, or 0 if it does not. */
static size_t match_model_prefix(const char *value, const char *path, size_t model_index)
{
    char position[24];
    snprintf(position, sizeof position, "%zu", model_index + 1);
    const char *slash = strrchr(path, '/'), *file_name = slash ? slash + 1 : path;
    const char *dot = strrchr(file_name, '.');
    const char *names[] = {position, path, file_name, file_name};
    size_t lengths[] = {strlen(position), strlen(path), strlen(file_name),
                        dot ? (size_t)(dot - file_name) : 0};

    /* A number is always a position, even if a file has that name. */
    bool is_position = value[strspn(value, "0123456789")] == ':';
    for (size_t i = 0; i < (is_position ? 1 : CLI_ARRAY_SIZE(names)); i++)
        if (lengths[i] && strncmp(value, names[i], lengths[i]) == 0 && value[lengths[i]] == ':')
            return lengths[i] + 1;
    return 0;
}

static decrest_status apply_list_value(const cli_option *option, const char *value,
                                       decrest_strings model_paths, size_t model_index,
                                       decrest_error *err)
{
    if (model_paths.count == 1)
        return cli_store_value(option, value, err);
    size_t prefix_length = match_model_prefix(value, model_paths.items[model_index], model_index);
    if (prefix_length)
        return cli_store_value(option, value + prefix_length, err);
    for (size_t i = 0; i < model_paths.count; i++)
        if (match_model_prefix(value, model_paths.items[i], i))
            return DECREST_OK;
    if (value[strspn(value, "0123456789")] == ':')
        return cli_fail(err, DECREST_BAD_ARGUMENT,
                        "%s is \"%s\"; expected a model's position from 1 to %zu before the colon",
                        option->flag, value, model_paths.count);
    return cli_store_value(option, value, err);
}

decrest_status cli_apply_model_options(const cli_command *command, decrest_strings model_paths,
                                       size_t model_index, decrest_error *err)
{
    const cli_option *option;
    for (int i = 0; (option = cli_get_option(command, i)); i++) {
        const decrest_strings *values = option->model_values;
        if (values && values->count && !option->list)
            CLI_TRY(apply_scalar(option, model_paths.count, model_index, err));
        for (size_t j = 0; values && option->list && j < values->count; j++)
            CLI_TRY(apply_list_value(option, values->items[j], model_paths, model_index, err));
    }
    return DECREST_OK;
}
