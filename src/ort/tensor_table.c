#include "ort/tensor_table.h"

static void release_table(void *table)
{
    dc_tensor_table_release_owned(table);
}

dc_tensor_table *dc_tensor_table_new(dc_pool *pool, const dc_ort *ort, size_t tensor_count)
{
    OrtValue **values = DC_NEW(pool, OrtValue *, tensor_count);
    uint32_t *owned = DC_NEW(pool, uint32_t, tensor_count);
    /* A tensor may be both an input and an output of a run. */
    OrtValue **run_arguments = DC_NEW(pool, OrtValue *, 2 * tensor_count);
    if (!values || !owned || !run_arguments)
        return NULL;
    dc_tensor_table *table = dc_pool_alloc_resource(pool, sizeof *table, release_table);
    if (table)
        *table = (dc_tensor_table){.ort = ort,
                                   .values = values,
                                   .owned = {.items = owned, .capacity = tensor_count},
                                   .run_arguments = run_arguments};
    return table;
}

void dc_tensor_table_put_owned(dc_tensor_table *table, uint32_t tensor_index, OrtValue *value)
{
    table->values[tensor_index] = value;
    table->owned.items[table->owned.count++] = tensor_index;
}

bool dc_tensor_table_disown(dc_tensor_table *table, uint32_t tensor_index)
{
    for (size_t i = 0; i < table->owned.count; i++) {
        if (table->owned.items[i] == tensor_index) {
            table->owned.items[i] = table->owned.items[--table->owned.count];
            return true;
        }
    }
    return false;
}

void dc_tensor_table_release_owned(dc_tensor_table *table)
{
    for (; table->owned.count; table->owned.count--) {
        OrtValue **value = &table->values[table->owned.items[table->owned.count - 1]];
        table->ort->api->ReleaseValue(*value);
        *value = NULL;
    }
}

decrest_status dc_tensor_table_get_view(const dc_tensor_table *table, uint32_t tensor_index,
                                        dc_ort_value *view, decrest_error *err)
{
    *view = (dc_ort_value){.ort = table->ort, .handle = table->values[tensor_index]};
    return dc_ort_value_read_info(view, err);
}
