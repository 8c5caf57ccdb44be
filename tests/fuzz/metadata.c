/* Fuzzes the decrest.* metadata of a split model (one with barriers, the nodes that pause the NPU),
 * as decrest_verify and the power governor, decrest_advise, read it. The input has "KEY:VALUE;"
 * entries without the key prefix, so that a mutation need not preserve protobuf's length fields. */
#include "driver/target.h"

#include "chain.h"
#include "htp/qnn_options.h"
#include "htp/soc.h"
#include "onnx/barrier_insert.h"
#include "onnx/metadata.h"
#include "onnx/write.h"
#include "split/metadata.h"

#include <decrest/governor.h>

#include <math.h>

#define MODEL_FILE "split.onnx"

static decrest_status create_split_model(dc_pool *pool, dc_str entries,
                                         const dc_model **split_model, decrest_error *err)
{
    const dc_type type = {.element = DC_FLOAT32, .rank = 2, .dims = {1, 4}};
    const dc_barrier_spec specs[] = {{.tensor = 1, .type = type},
                                     {.tensor = 3, .type = type, .kind = DC_QDQ_PAIR, .high = 1}};
    DC_TRY(build_chain_model(pool, split_model, err));
    DC_TRY(dc_barriers_insert(pool, *split_model, specs, DC_ARRAY_SIZE(specs), split_model, err));
    dc_model_editor editor = dc_editor_create(pool, *split_model);
    while (entries.size) {
        dc_str value = dc_str_consume_token(&entries, ';'),
               key = dc_str_trim(dc_str_consume_token(&value, ':'));
        dc_metadata_add(&editor, dc_editor_check_string(&editor, dc_str_copy(pool, key)).data,
                        value);
    }
    return dc_editor_build_model(&editor, split_model, err);
}

static decrest_status run_governor(dc_pool *pool, const dc_model *split_model, decrest_error *err)
{
    dc_outputs outputs = {.pool = pool, .is_temporary = true};
    DC_TRY(dc_model_write(&outputs, split_model, MODEL_FILE, err));
    DC_TRY(dc_outputs_commit(&outputs, err));

    decrest_advice advice;
    decrest_conditions conditions = decrest_conditions_unknown();
    DC_TRY(decrest_advise(MODEL_FILE, &(decrest_governor_options){.current_limit_a = 2},
                          &conditions, &advice, err));
    FUZZ_CHECK(advice.peak_a > 0 && isfinite(advice.peak_a) && advice.npu_mode);
    FUZZ_CHECK(advice.nothing_fits || advice.peak_a <= advice.current_limit_a);
    return DECREST_OK;
}

static decrest_status check_criteria(const dc_model *split_model, decrest_error *err)
{
    dc_criteria criteria;
    DC_TRY(dc_split_metadata_read_criteria(split_model, &criteria, err));
    double max_latency_s = dc_criteria_get_max_latency_s(&criteria, 1);
    bool has_budget = dc_metadata_get(split_model, "latency_budget").size > 0;
    FUZZ_CHECK(criteria.limits_latency == (has_budget || criteria.max_latency_s > 0));
    FUZZ_CHECK(criteria.limits_latency == (bool)isfinite(max_latency_s));
    FUZZ_CHECK(criteria.max_latency_s > 0 ? max_latency_s == criteria.max_latency_s
                                          : max_latency_s >= 1);
    return DECREST_OK;
}

/* Makes the calls of decrest_verify that read metadata. */
static decrest_status run_verify_readers(dc_pool *pool, const dc_model *split_model,
                                         decrest_error *err)
{
    dc_barriers barriers;
    decrest_target target = {0};
    const dc_model *unsplit_model;
    DC_TRY(dc_barriers_find(pool, split_model, &barriers, err));
    DC_TRY(dc_split_metadata_check(pool, split_model, &barriers, err));
    DC_TRY(check_criteria(split_model, err));
    DC_TRY(dc_split_metadata_read_target(pool, split_model, &target, err));
    DC_TRY(dc_barriers_remove(pool, split_model, &unsplit_model, err));
    FUZZ_CHECK(unsplit_model->nodes.count == CHAIN_NODE_COUNT &&
               !dc_metadata_get(unsplit_model, "format").size);
    for (size_t i = 0; i < target.socs.count; i++)
        DC_TRY(dc_soc_parse(pool, target.socs.items[i], &(uint32_t){0}, err));
    for (size_t i = 0; i < target.qnn_options.count; i++) {
        FUZZ_CHECK(!strchr(target.qnn_options.items[i], '/'));
        DC_TRY(dc_qnn_option_check(pool, target.qnn_options.items[i], &(dc_string_list){0}, err));
    }
    return dc_model_bind_dims(pool, unsplit_model, target.dims, &unsplit_model, err);
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    const dc_model *split_model;
    DC_TRY(dc_file_map(pool, path, &file, err));
    DC_TRY(create_split_model(pool, file->bytes, &split_model, err));
    /* The two readers use different keys, so an error in the first must not skip the second. */
    decrest_error verify_error;
    decrest_status status = run_verify_readers(pool, split_model, &verify_error);
    if (status != DECREST_NO_MEMORY)
        DC_TRY(run_governor(pool, split_model, err));
    if (status != DECREST_OK)
        *err = verify_error;
    return status;
}
