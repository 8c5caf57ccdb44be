/* decrest_system_status_read: reads the battery and thermal sensors, and returns the readings with
 * the power governor's decision (`advice`). */
#include "base/pool.h"

#include <decrest/system_status.h>

static decrest_status read_system_status(dc_pool *result_pool,
                                         const decrest_governor_options *options,
                                         decrest_system_status *result, decrest_error *err)
{
    decrest_readings *readings;
    DC_TRY(decrest_readings_take(options ? options->sysfs : NULL, &readings, err));
    DC_CHECK_ALLOC(dc_pool_adopt_result(result_pool, readings));
    result->readings = readings;
    result->conditions = decrest_readings_conditions(readings);
    return decrest_advise(NULL, options, result->conditions, &result->advice, err);
}

decrest_status decrest_system_status_read(const decrest_governor_options *options,
                                          decrest_system_status **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status = read_system_status(call.result_pool, options, call.result, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
