#include "onnx/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Expands X(enumerator, name, NumPy kind letter, C type) for each element type with a C type. */
#define FOR_EACH_NATIVE_TYPE(X)                                                                    \
    X(DC_FLOAT32, "float32", 'f', float)                                                           \
    X(DC_FLOAT64, "float64", 'f', double)                                                          \
    X(DC_BOOL, "bool", 'b', uint8_t)                                                               \
    X(DC_UINT8, "uint8", 'u', uint8_t)                                                             \
    X(DC_UINT16, "uint16", 'u', uint16_t)                                                          \
    X(DC_UINT32, "uint32", 'u', uint32_t)                                                          \
    X(DC_UINT64, "uint64", 'u', uint64_t)                                                          \
    X(DC_INT8, "int8", 'i', int8_t)                                                                \
    X(DC_INT16, "int16", 'i', int16_t)                                                             \
    X(DC_INT32, "int32", 'i', int32_t)                                                             \
    X(DC_INT64, "int64", 'i', int64_t)

static const struct {
    const char *name;
    char numpy_kind;
    uint8_t size;
} type_infos[] = {[DC_UNKNOWN] = {"unknown", 0, 0},
                  [DC_FLOAT16] = {"float16", 'f', 2},
#define DEFINE_TYPE_INFO(element, name, numpy_kind, type)                                          \
    [element] = {name, numpy_kind, sizeof(type)},
                  FOR_EACH_NATIVE_TYPE(DEFINE_TYPE_INFO)};

dc_element_type dc_element_from_onnx(uint64_t data_type)
{
    bool is_supported = data_type < DC_ARRAY_SIZE(type_infos) && type_infos[data_type].size;
    return is_supported ? (dc_element_type)data_type : DC_UNKNOWN;
}

dc_element_type dc_element_from_numpy(char numpy_kind, size_t size)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(type_infos); i++)
        if (type_infos[i].numpy_kind == numpy_kind && type_infos[i].size == size)
            return dc_element_from_onnx(i);
    return DC_UNKNOWN;
}

dc_element_type dc_element_from_name(const char *name)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(type_infos); i++)
        if (type_infos[i].name && strcmp(type_infos[i].name, name) == 0)
            return dc_element_from_onnx(i);
    return DC_UNKNOWN;
}

char dc_element_get_numpy_kind(dc_element_type element)
{
    return type_infos[element].numpy_kind;
}

size_t dc_element_get_size(dc_element_type element)
{
    return type_infos[element].size;
}

const char *dc_element_get_name(dc_element_type element)
{
    return type_infos[element].name;
}

bool dc_element_is_float(dc_element_type element)
{
    return type_infos[element].numpy_kind == 'f';
}

bool dc_element_can_represent(dc_element_type element, double value)
{
    bool is_signed = type_infos[element].numpy_kind == 'i';
    double limit = element == DC_BOOL ? 2 : ldexp(1, 8 * type_infos[element].size - is_signed);
    return value < limit && value >= (is_signed ? -limit : 0);
}

static double decode_float16(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? ldexp(fraction, -24)
                                       : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_float16(double value)
{
    int sign = signbit(value) ? 0x8000 : 0;
    double magnitude = fabs(value);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    /* The exponent field must be exponent + 15. The rounded significand includes its leading 1 at
     * bit 10, which adds 1 to that field, so only 14 is added here. A subnormal has no leading 1,
     * which leaves the field 0. A rounding carry also propagates into the field. */
    return (uint16_t)(sign | ((exponent + 14) * 1024L + lrint(ldexp(magnitude, 10 - exponent))));
}

double dc_element_load(dc_element_type element, const void *data, size_t index)
{
    const char *address = (const char *)data + index * type_infos[element].size;
    switch (element) {
#define DEFINE_LOAD_CASE(element, name, numpy_kind, type)                                          \
    case element: {                                                                                \
        type value;                                                                                \
        memcpy(&value, address, sizeof value);                                                     \
        return (double)value;                                                                      \
    }
        FOR_EACH_NATIVE_TYPE(DEFINE_LOAD_CASE) // NOLINT(bugprone-branch-clone)
    case DC_FLOAT16: return decode_float16((uint16_t)dc_element_load(DC_UINT16, data, index));
    default: return NAN;
    }
}

void dc_element_store(dc_element_type element, void *data, size_t index, double value)
{
    char *address = (char *)data + index * type_infos[element].size;
    switch (element) {
#define DEFINE_STORE_CASE(element, name, numpy_kind, type)                                         \
    case element: memcpy(address, &(type){(type)value}, sizeof(type)); break;
        FOR_EACH_NATIVE_TYPE(DEFINE_STORE_CASE) // NOLINT(bugprone-branch-clone)
    case DC_FLOAT16: dc_element_store(DC_UINT16, data, index, encode_float16(value)); break;
    default: break;
    }
}

uint64_t dc_type_count_elements(const dc_type *type)
{
    double count = 1;
    for (uint32_t i = 0; i < type->rank; i++)
        count *= (double)type->dims[i];
    return (uint64_t)fmin(count, 0x1p53);
}

char *dc_type_format(dc_pool *pool, const dc_type *type)
{
    char dims[DC_MAX_RANK * 21 + 1] = "";
    for (uint32_t i = 0, length = 0; i < type->rank; i++)
        length += (uint32_t)snprintf(dims + length, sizeof dims - length,
                                     i ? ",%" PRId64 : "%" PRId64, type->dims[i]);
    return dc_format(pool, "%s[%s]", type_infos[type->element].name, dims);
}
