#include "json_program.h"

#include <math.h>

int json_program_run(int argc, char **argv, json_benchmark *run_benchmark)
{
    json_t *parameters = argc == 2 ? json_loads(argv[1], 0, NULL) : NULL;
    if (!parameters) {
        fprintf(stderr, "usage: %s JSON_PARAMETERS; bench/engine.py supplies them\n", argv[0]);
        return 2;
    }
    decrest_error err = {.message = "out of memory"};
    dc_pool *pool = dc_pool_new(NULL);
    json_t *result = json_object();
    bool has_failed =
        !pool || !result || run_benchmark(pool, parameters, result, &err) != DECREST_OK;
    if (has_failed)
        fprintf(stderr, "%s\n", err.message);
    else
        json_dumpf(result, stdout, JSON_INDENT(1));
    dc_pool_free(pool);
    json_decref(result);
    json_decref(parameters);
    return has_failed;
}

decrest_status json_program_unpack(json_t *parameters, decrest_error *err, const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int status = json_vunpack_ex(parameters, &error, JSON_STRICT, format, arguments);
    va_end(arguments);
    return status == 0 ? DECREST_OK
                       : dc_fail(err, DECREST_BAD_ARGUMENT, "invalid parameters: %s", error.text);
}

json_t *json_program_encode_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}
