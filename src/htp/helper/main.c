/* decrest-htp: runs the compiler and emulator of Qualcomm's NPU (HTP) in a separate process, which
 * isolates the library from their crashes. `compile` converts a tagged model (one whose node names
 * end with their indices) to an EPContext model. `emulate` runs that, and writes a fingerprint (a
 * digest) of its outputs. htp/protocol.h describes the interface. */
#include "base/output.h"
#include "htp/helper/subgraphs.h"
#include "htp/protocol.h"
#include "ort/evaluate.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    const char *command, *directory, *ort_path, *plugin_path;
    decrest_strings provider_options;
    decrest_strings operands; /* the arguments after "--" */
} helper_arguments;

/* Loads the model from `bytes`, or from `path` if `bytes` is empty. */
static decrest_status open_session(dc_pool *pool, const helper_arguments *arguments,
                                   const char *path, dc_str bytes, decrest_strings config,
                                   const dc_session **session, decrest_error *err)
{
    const dc_ort *ort;
    dc_session_options options = {.provider_options = arguments->provider_options,
                                  .config = config};
    DC_TRY(dc_ort_open(pool, arguments->ort_path, &ort, err));
    DC_TRY(dc_ort_find_device(ort, DC_QNN_PROVIDER, arguments->plugin_path,
                              OrtHardwareDeviceType_NPU, &options.device, err));
    return dc_session_open(pool, ort, path, bytes, &options, session, err);
}

static decrest_status change_directory(const char *directory, decrest_error *err)
{
    return chdir(directory) == 0 ? DECREST_OK : dc_fail_errno(err, "enter", directory);
}

static decrest_status compile_model(dc_pool *pool, const helper_arguments *arguments,
                                    decrest_error *err)
{
    const char *config[] = {
        dc_format(pool, "ep.context_file_path=%s/" DC_CONTEXT_FILE, arguments->directory),
        "ep.context_enable=1",
        "ep.context_embed_mode=0",
    };
    const dc_ort *ort;
    const dc_file *model_file;
    const dc_session *session;
    DC_CHECK_ALLOC(config[0]);
    DC_TRY(change_directory(arguments->directory, err));
    DC_TRY(dc_file_map(pool, DC_TAGGED_MODEL_FILE, &model_file, err));
    DC_TRY(dc_ort_open(pool, arguments->ort_path, &ort, err));
    dc_str bytes = model_file->bytes;
    DC_TRY(dc_subgraphs_rewrite(pool, ort, &bytes, err));
    DC_TRY(open_session(pool, arguments, "", bytes,
                        (decrest_strings){config, DC_ARRAY_SIZE(config)}, &session, err));
    dc_subgraphs_remove_files();
    return DECREST_OK;
}

static decrest_status emulate_model(dc_pool *pool, const helper_arguments *arguments,
                                    decrest_error *err)
{
    const char *path = arguments->operands.items[0];
    decrest_strings inputs = {arguments->operands.items + 1, arguments->operands.count - 1};
    const dc_model *context_model;
    dc_samples samples;
    dc_string_list outputs;
    DC_TRY(dc_model_open(pool, path, &context_model, err));
    DC_TRY(dc_model_list_outputs(pool, context_model, &outputs, err));
    DC_TRY(dc_samples_open(pool, context_model, inputs, &samples, err));
    if (samples.count > DC_MAX_EMULATED_SAMPLES)
        samples.count = DC_MAX_EMULATED_SAMPLES;

    dc_evaluator evaluator = {.samples = &samples, .outputs = DC_STRINGS(outputs)};
    dc_fingerprint fingerprint;
    DC_TRY(change_directory(arguments->directory, err));
    DC_TRY(open_session(pool, arguments, path, (dc_str){0}, (decrest_strings){0},
                        &evaluator.session, err));
    DC_TRY(dc_fingerprint_compute(pool, &evaluator, &fingerprint, err));
    return dc_write_temporary_file(pool, DC_FINGERPRINT_FILE,
                                   (dc_str){(char *)&fingerprint, sizeof fingerprint}, err);
}

static bool parse_arguments(size_t argc, const char *const *argv, helper_arguments *arguments)
{
    enum { FIRST_OPTION_INDEX = 5 };
    if (argc < FIRST_OPTION_INDEX)
        return false;
    size_t end = FIRST_OPTION_INDEX;
    while (end < argc && strcmp(argv[end], "--") != 0)
        end++;
    *arguments = (helper_arguments){
        .command = argv[1],
        .directory = argv[2],
        .ort_path = argv[3],
        .plugin_path = argv[4],
        .provider_options = {argv + FIRST_OPTION_INDEX, end - FIRST_OPTION_INDEX},
    };
    if (end < argc)
        arguments->operands = (decrest_strings){argv + end + 1, argc - end - 1};
    return true;
}

static decrest_status run_command(size_t argc, const char *const *argv, decrest_error *err)
{
    dc_pool *pool;
    helper_arguments arguments;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    if (parse_arguments(argc, argv, &arguments)) {
        if (strcmp(arguments.command, "compile") == 0)
            return compile_model(pool, &arguments, err);
        if (strcmp(arguments.command, "emulate") == 0 && arguments.operands.count)
            return emulate_model(pool, &arguments, err);
    }
    return dc_fail(err, DECREST_BAD_ARGUMENT,
                   "invalid arguments; " DC_HELPER_NAME
                   " is an internal helper, so run decrest instead");
}

/* A failed write, as on a full disk, must not count as a rejection of the model. ONNX Runtime has
 * no error code for it, so match ONNX Runtime's message, which a DECREST_REFUSED error quotes. */
static bool is_ort_write_error(decrest_status status, const decrest_error *err)
{
    return status == DECREST_REFUSED && strstr(err->message, "Failed to write");
}

int main(int argc, char **argv)
{
    setenv("ORT_DISABLE_TELEMETRY", "1", true);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});

    decrest_error err;
    decrest_status status = run_command((size_t)argc, (const char *const *)argv, &err);
    fflush(NULL);
    if (status)
        fprintf(stderr, "\n%s\n", err.message);
    /* _exit skips the slow destruction of the session. */
    _exit(is_ort_write_error(status, &err) ? DC_HELPER_WRITE_FAILED : (int)status);
}
