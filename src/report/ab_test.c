/* The HTML report of decrest_ab_test. Its JSON result already holds the series. */
#include "report/page.h"

decrest_status decrest_ab_test_result_write_report(const decrest_ab_test_result *result,
                                                   const char *subject, const char *path,
                                                   decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_ab_test_result(result), err));
    DC_APPEND_VERDICT(&page, "%s", result->verdict);
    return dc_page_finish(&page, "ab-test", subject, path, err);
}
