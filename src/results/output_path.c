/* Checks that an output file has the expected extension and would not replace an input. */
#include "base/options.h"
#include "base/output.h"

#include <decrest/results.h>

static decrest_status check_output_path(dc_pool *pool, const char *path, const char *extension,
                                        decrest_strings protected_paths, decrest_error *err)
{
    for (size_t i = 0; i < protected_paths.count; i++)
        DC_TRY(dc_output_check_not_input(pool, path, protected_paths.items[i], err));
    const char *dot = strrchr(path, '.');
    DC_REQUIRE(dot && dc_str_equal_ignore_case(dc_str_from_cstr(dot), extension),
               "%s: wrong extension; expected a file name that ends in %s", path, extension);
    return dc_output_check_file_type(path, err);
}

decrest_status decrest_check_output_path(const char *path, const char *extension,
                                         decrest_strings protected_paths, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = check_output_path(pool, path, extension, protected_paths, err);
    dc_pool_free(pool);
    return status;
}
