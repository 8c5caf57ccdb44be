#include "htp/soc.h"

#include "base/number.h"
#include "base/options.h"

/* The SoCs that onnxruntime-qnn 2.9.0 names. `marketing_name` can be NULL. */
static const struct {
    uint32_t number;
    const char *part_name, *marketing_name;
} named_socs[] = {
    {.number = 30, .part_name = "sm8350", .marketing_name = "888"},
    {.number = 34, .part_name = "sm8325"},
    {.number = 36, .part_name = "sm8450", .marketing_name = "8 Gen 1"},
    {.number = 37, .part_name = "sc8280x", .marketing_name = "8cx Gen 3"},
    {.number = 42, .part_name = "sm8475", .marketing_name = "8+ Gen 1"},
    {.number = 43, .part_name = "sm8550", .marketing_name = "8 Gen 2"},
    {.number = 57, .part_name = "sm8650", .marketing_name = "8 Gen 3"},
    {.number = 60, .part_name = "sc8380xp", .marketing_name = "X Elite"},
    {.number = 68, .part_name = "sm8635", .marketing_name = "8s Gen 3"},
    {.number = 69, .part_name = "sm8750", .marketing_name = "8 Elite"},
    {.number = 70, .part_name = "sm7675", .marketing_name = "7+ Gen 3"},
    {.number = 87, .part_name = "sm8850", .marketing_name = "8 Elite Gen 5"},
    {.number = 88, .part_name = "sc8480xp", .marketing_name = "X2 Elite"},
};

typedef struct {
    char text[40];
} normalized_soc_name;

/* Removes separators, and truncates a name that is too long. */
static normalized_soc_name normalize_name(const char *text)
{
    normalized_soc_name name = {0};
    for (size_t size = 0; *text && size < sizeof name.text - 1; text++)
        if (!strchr(" -_", *text))
            name.text[size++] = *text;
    return name;
}

static bool is_matching_name(const char *text, const char *soc_name)
{
    normalized_soc_name name = normalize_name(text);
    size_t prefix_size = strlen("snapdragon");
    bool has_prefix = dc_str_equal_ignore_case((dc_str){name.text, prefix_size}, "snapdragon");
    return dc_str_equal_ignore_case(dc_str_from_cstr(name.text + (has_prefix ? prefix_size : 0)),
                                    normalize_name(soc_name).text);
}

decrest_status dc_soc_parse(dc_pool *pool, const char *text, uint32_t *soc, decrest_error *err)
{
    dc_str digits = dc_str_trim(dc_str_from_cstr(text));
    uint64_t number;
    if (dc_consume_uint(&digits, &number) && !digits.size && number > 0 && number < DC_NONE) {
        *soc = (uint32_t)number;
        return DECREST_OK;
    }
    const char *choices = "";
    for (size_t i = 0; i < DC_ARRAY_SIZE(named_socs); i++) {
        *soc = named_socs[i].number;
        const char *part_name = named_socs[i].part_name,
                   *marketing_name = named_socs[i].marketing_name;
        if (is_matching_name(text, part_name) ||
            (marketing_name && is_matching_name(text, marketing_name)))
            return DECREST_OK;
        DC_CHECK_ALLOC(choices = marketing_name ? dc_format(pool, "%s%s (%s), ", choices, part_name,
                                                            marketing_name)
                                                : dc_format(pool, "%s%s, ", choices, part_name));
    }
    return dc_fail(err, DECREST_BAD_ARGUMENT,
                   "%s: unknown SoC \"%s\"; expected %sor a QNN soc_model number", DC_OPTION(socs),
                   text, choices);
}

char *dc_soc_format_name(dc_pool *pool, uint32_t soc)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(named_socs); i++)
        if (named_socs[i].number == soc)
            return dc_format(pool, "%s", named_socs[i].part_name);
    return dc_format(pool, "%u", soc);
}
