/* Fuzzes the reader of ab-test's result files, and the analysis of what it accepts. */
#include "abtest/analysis.h"
#include "abtest/format.h"
#include "abtest/result_file.h"
#include "driver/target.h"

static decrest_status check_round_trip(dc_pool *pool, const dc_ab_record *record,
                                       decrest_error *err)
{
    dc_buffer text = {.pool = pool};
    dc_ab_record copy;
    dc_ab_format_header(&record->settings, &text);
    for (size_t i = 0; i < record->blocks.count; i++)
        dc_ab_format_block(&record->blocks.items[i], &text);
    DC_CHECK_ALLOC(!text.has_failed);
    decrest_status status = dc_ab_record_parse(pool, "copy", dc_buffer_get_str(&text), &copy, err);
    FUZZ_CHECK(status == DECREST_NO_MEMORY ||
               (status == DECREST_OK && copy.blocks.count == record->blocks.count));
    return status;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    dc_ab_record record;
    decrest_ab_test_result result = {0};
    DC_TRY(dc_ab_record_read(pool, path, &record, err));
    DC_TRY(dc_ab_record_analyse(pool, pool, &record, &result, err));
    size_t pair_count = 0;
    for (size_t i = 0; i < result.band_count; i++) {
        pair_count += result.bands[i].pair_count;
        FUZZ_CHECK(result.bands[i].p_value > 0 && result.bands[i].p_value <= 1);
    }
    FUZZ_CHECK(pair_count <= result.overall.pair_count &&
               2 * result.overall.pair_count <= result.block_count);
    return check_round_trip(pool, &record, err);
}
