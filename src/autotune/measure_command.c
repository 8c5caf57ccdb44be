#include "autotune/measure_command.h"

#include "base/directory.h"
#include "base/options.h"
#include "onnx/write.h"

#include <math.h>

/* The command receives at most this many samples of each input. */
enum { MAX_SAMPLE_COUNT = 4 };

/* The files that decrest and the command exchange. An environment variable gives each one's
 * path. */
enum { MODEL, CONTEXT, INPUTS, CAPTURE, LAYERS, OUTPUTS, FILE_COUNT };

static const struct {
    const char *variable, *name;
} files[FILE_COUNT] = {
    [MODEL] = {"DECREST_MODEL", "model.onnx"}, [CONTEXT] = {"DECREST_CONTEXT", "context.onnx"},
    [INPUTS] = {"DECREST_INPUTS", "inputs"},   [CAPTURE] = {"DECREST_CAPTURE", "capture"},
    [LAYERS] = {"DECREST_LAYERS", "layers"},   [OUTPUTS] = {"DECREST_OUTPUTS", "outputs"},
};

/* The file is named by `input_index`, since an input's name may not be a valid file name. */
static decrest_status write_input(dc_outputs *outputs, const dc_samples *samples,
                                  size_t input_index, const char *directory, decrest_error *err)
{
    const dc_type *type = &samples->inputs.items[input_index].type;
    size_t sample_count = samples->count < MAX_SAMPLE_COUNT ? samples->count : MAX_SAMPLE_COUNT;
    size_t sample_bytes = dc_type_count_bytes(type);
    dc_buffer header = dc_npy_encode_header(outputs->pool, type, sample_count);
    const char *path = dc_format(outputs->pool, "%s/%02zu.npy", directory, input_index);
    char *data = DC_NEW(outputs->pool, char, sample_bytes);
    dc_output *output;
    DC_CHECK_ALLOC(!header.has_failed && path && data);
    DC_TRY(dc_output_open(outputs, path, &output, err));
    DC_TRY(dc_output_write(output, dc_buffer_get_str(&header), NULL, err));
    for (size_t sample_index = 0; sample_index < sample_count; sample_index++) {
        dc_samples_fill(samples, input_index, sample_index, data);
        DC_TRY(dc_output_write(output, (dc_str){data, sample_bytes}, NULL, err));
    }
    return DECREST_OK;
}

static decrest_status write_command_inputs(dc_pool *pool, const dc_samples *samples,
                                           const dc_compilation *compiled, const char *const *paths,
                                           decrest_error *err)
{
    dc_outputs outputs = {.pool = pool, .is_temporary = true};
    DC_TRY(dc_directory_create(pool, paths[INPUTS], err));
    DC_TRY(dc_directory_create(pool, paths[OUTPUTS], err));
    DC_TRY(dc_model_save(&outputs, compiled->model, paths[MODEL], err));
    if (*paths[CONTEXT]) {
        const dc_model *context_model;
        DC_TRY(dc_context_binary_save(&outputs, compiled, paths[CONTEXT], &context_model, err));
        DC_TRY(dc_model_save(&outputs, context_model, paths[CONTEXT], err));
    }
    for (size_t i = 0; i < samples->inputs.count; i++)
        DC_TRY(write_input(&outputs, samples, i, paths[INPUTS], err));
    return dc_outputs_commit(&outputs, err);
}

/* Paths are passed only in the environment, so the shell never parses them. */
static decrest_status configure_subprocess(dc_pool *pool, const char *command,
                                           const char *const *paths, size_t round_index,
                                           dc_subprocess *subprocess, decrest_error *err)
{
    const char *arguments[] = {"/bin/sh", "-c", command, NULL}, **variables;
    DC_CHECK_ALLOC(subprocess->arguments =
                       dc_pool_copy(pool, arguments, DC_ARRAY_SIZE(arguments), sizeof *arguments));
    DC_CHECK_ALLOC(variables = DC_NEW(pool, const char *, FILE_COUNT + 1));
    for (size_t i = 0; i < FILE_COUNT; i++)
        DC_CHECK_ALLOC(variables[i] = dc_format(pool, "%s=%s", files[i].variable, paths[i]));
    DC_CHECK_ALLOC(variables[FILE_COUNT] = dc_format(pool, "DECREST_ROUND=%zu", round_index));
    subprocess->environment = (decrest_strings){variables, FILE_COUNT + 1};
    return DECREST_OK;
}

/* Whether any element is finite and nonzero. A file that is not .npy is read as bytes. */
static bool has_finite_nonzero_value(dc_pool *pool, const dc_file *file)
{
    dc_npy_array array;
    if (dc_npy_open(pool, file->path, &array, &(decrest_error){0}) != DECREST_OK)
        array = (dc_npy_array){
            .path = file->path,
            .type = {.element = DC_UINT8, .rank = 1, .dims = {(int64_t)file->bytes.size}},
            .data = file->bytes.data};
    for (size_t i = 0, count = dc_type_count_elements(&array.type); i < count; i++) {
        double value = dc_element_load(array.type.element, array.data, i);
        if (isfinite(value) && value != 0)
            return true;
    }
    return false;
}

static decrest_status hash_outputs(dc_pool *pool, const char *directory, bool is_required,
                                   dc_digest *digest, decrest_error *err)
{
    dc_string_list paths = {0};
    bool has_finite_nonzero = false;
    DC_TRY(dc_directory_list(pool, directory, &paths, err));
    for (size_t i = 0; i < paths.count; i++) {
        const dc_file *file;
        DC_TRY(dc_file_map(pool, paths.items[i], &file, err));
        dc_digest_add(digest, dc_str_from_cstr(dc_path_get_basename(paths.items[i])));
        dc_digest_add(digest, file->bytes);
        has_finite_nonzero = has_finite_nonzero || has_finite_nonzero_value(pool, file);
    }
    if (is_required && !paths.count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "the command wrote no file in $DECREST_OUTPUTS; make it save the model's "
                       "outputs there, or set %s to none",
                       DC_OPTION(output_check));
    if (is_required && !has_finite_nonzero)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "every value in $DECREST_OUTPUTS is zero, infinite or NaN, so comparing "
                       "outputs would prove nothing; set %s to real samples",
                       DC_OPTION(inputs));
    return DECREST_OK;
}

decrest_status dc_measure_command_run(dc_pool *pool, const dc_split_context *context,
                                      const decrest_split_options *options,
                                      const dc_compilation *compiled, size_t round_index,
                                      dc_measurement_files *measurement, decrest_error *err)
{
    const char *directory, *paths[FILE_COUNT];
    dc_subprocess subprocess = {.timeout_s = options->measure.time_limit_s};
    DC_TRY(dc_directory_create_temporary(pool, NULL, "decrest-", &directory, err));
    DC_CHECK_ALLOC(subprocess.log_path = dc_format(pool, "%s/log", directory));
    for (size_t i = 0; i < FILE_COUNT; i++)
        DC_CHECK_ALLOC(paths[i] = dc_format(pool, "%s/%s", directory, files[i].name));
    if (!options->verify.context_path)
        paths[CONTEXT] = "";
    DC_TRY(write_command_inputs(pool, &context->test_data.samples, compiled, paths, err));
    DC_TRY(
        configure_subprocess(pool, options->measure.command, paths, round_index, &subprocess, err));
    DC_TRY(dc_subprocesses_run(pool, &subprocess, 1, context->baseline.observer, err));
    if (subprocess.failure && subprocess.exit_code < 0)
        return dc_fail(err, DECREST_REFUSED,
                       "the command failed: %.700s; check the device, the meter and %s",
                       subprocess.failure, DC_OPTION(measure.time_limit_s));
    if (subprocess.failure)
        return dc_fail(err, DECREST_REFUSED, "the command failed: %.700s; debug it in a shell",
                       subprocess.failure);
    if (!dc_path_exists(paths[CAPTURE]))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "the command wrote no capture; make it write one to \"$DECREST_CAPTURE\", "
                       "and put the command in single quotes");

    *measurement =
        (dc_measurement_files){.capture_path = paths[CAPTURE],
                               .layers_path = dc_path_exists(paths[LAYERS]) ? paths[LAYERS] : NULL};
    /* Only round 0 needs usable outputs. In later rounds, missing or zero outputs are a
     * mismatch. */
    bool is_required = round_index == 0 && options->verify.output_check != DECREST_NOWHERE;
    return hash_outputs(pool, paths[OUTPUTS], is_required, &measurement->outputs, err);
}
