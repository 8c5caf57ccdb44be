/* JSON for decrest_doctor, which tests each dependency ("part") of the installation. */
#include "results/serialize.h"

static json_t *serialize_component(const void *item)
{
    const decrest_part *component = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", component->name);
    dc_json_set_bool(&json, "works", component->works);
    dc_json_set_bool(&json, "optional", component->is_optional);
    dc_json_set_string(&json, "needed_for", component->needed_for);
    dc_json_set_string(&json, "detail", component->detail);
    return json;
}

decrest_status decrest_doctor_result_to_json(const decrest_doctor_result *result, char **json,
                                             decrest_error *err)
{
    json_t *root = json_object();
    dc_json_set(&root, "parts",
                DC_JSON_MAP(result->parts, result->part_count, serialize_component));
    dc_json_set(&root, "warnings", dc_json_from_strings(result->warnings));
    return dc_json_export(root, json, err);
}
