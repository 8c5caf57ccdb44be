#include "htp/schematic_cost.h"

#include "base/number.h"

#include <math.h>

/* A tile of a Conv with a fused activation function has the source op id of that function, which
 * follows the Conv by at most this many ops. */
enum { MAX_STEPS_TO_CONV = 2 };

/* A convolution's inputs are NHWC activations, HWIO weights, and a table of coefficients for the
 * fused activation function, with one row per term. */
enum { ACTIVATION_INPUT, WEIGHT_INPUT, COEFFICIENT_INPUT };
enum { RANK = 4, CHANNEL_AXIS = 3, KERNEL_AXIS_COUNT = 3, WINDOW_AXIS_COUNT = 2, TERM_AXIS = 2 };

/* The compiler pads the input channels of a quantized Conv to a multiple of this. */
static const double channel_group_size = 4;

typedef struct {
    double dram_read, dram_write, on_chip_read, on_chip_write;
} op_traffic_bytes;

/* Returns the row of the op that produces an input of the op in `row`, or an empty string. */
static dc_str find_input(const dc_schematic *schematic, dc_schematic_section section, dc_str row,
                         unsigned input_index)
{
    dc_str inputs = dc_schematic_find_field(row, "'inputs' : [", ']');
    uint64_t id = 0;
    for (unsigned i = 0; i <= input_index; i++)
        if (!dc_str_skip_past(&inputs, "(0x") || !dc_consume_hex(&inputs, &id))
            return (dc_str){0};
    return dc_schematic_find_row(schematic, section, id);
}

/* The product of an op's output dimensions from `first_axis` up to `end_axis`, which is excluded.
 * Returns 0 if the op has no output. */
static double multiply_dims(dc_str row, unsigned first_axis, unsigned end_axis)
{
    dc_str dims = dc_schematic_find_field(row, "'dims': [", ']');
    double product = dims.size > 0;
    uint64_t dim;
    for (unsigned axis = 0; axis < end_axis && dc_consume_uint(&dims, &dim); axis++) {
        product *= axis >= first_axis ? (double)dim : 1;
        dc_str_consume_prefix(&dims, ",");
    }
    return product;
}

static bool has_output_type(dc_str row, const char *type_substring)
{
    return dc_str_contains(dc_schematic_find_field(row, "'dtype': '", '\''), type_substring);
}

static double get_element_size(dc_str row)
{
    return has_output_type(row, "Int8") ? 1 : 2;
}

/* MACs per output element. Both are infinite for a tile that does not come from a Conv. */
typedef struct {
    double useful_macs; /* as the model defines the Conv */
    double dense_macs;  /* over all input channels, as if it had one group */
} source_kernel;

static source_kernel parse_source_kernel(const dc_schematic *schematic, uint32_t source_id)
{
    dc_str row = dc_schematic_find_row(schematic, DC_SECTION_SOURCE_OPS, source_id);
    for (int step = 0; step <= MAX_STEPS_TO_CONV; step++) {
        dc_str activations = find_input(schematic, DC_SECTION_SOURCE_OPS, row, ACTIVATION_INPUT);
        if (dc_str_contains(dc_schematic_find_field(row, "'operation':'", '\''), "Conv2d")) {
            dc_str weights = find_input(schematic, DC_SECTION_SOURCE_OPS, row, WEIGHT_INPUT);
            double channel_count = multiply_dims(activations, CHANNEL_AXIS, RANK);
            double useful_macs = multiply_dims(weights, 0, KERNEL_AXIS_COUNT);
            double dense_macs = multiply_dims(weights, 0, WINDOW_AXIS_COUNT) *
                                ceil(channel_count / channel_group_size) * channel_group_size;
            return (source_kernel){.useful_macs = useful_macs,
                                   .dense_macs = fmax(useful_macs, dense_macs)};
        }
        row = activations;
    }
    return (source_kernel){.useful_macs = INFINITY, .dense_macs = INFINITY};
}

static bool parse_tile(const dc_schematic *schematic, uint64_t op_id, double output_bytes,
                       dc_op *op)
{
    dc_str tile = dc_schematic_find_row(schematic, DC_SECTION_TILED_OPS, op_id);
    dc_str activations = find_input(schematic, DC_SECTION_TILED_OPS, tile, ACTIVATION_INPUT);
    dc_str weights = find_input(schematic, DC_SECTION_TILED_OPS, tile, WEIGHT_INPUT);
    dc_str coefficients = find_input(schematic, DC_SECTION_TILED_OPS, tile, COEFFICIENT_INPUT);
    source_kernel source = parse_source_kernel(schematic, (uint32_t)op_id);
    double kernel_macs = multiply_dims(weights, 0, KERNEL_AXIS_COUNT);
    double output_count = multiply_dims(tile, 0, UINT32_MAX);

    op->operand_bits = has_output_type(activations, "Int8") ? 8 : 16;
    op->is_quantized = has_output_type(activations, "Int");
    op->macs = output_count * kernel_macs;
    op->useful_macs = output_count * fmin(kernel_macs, source.useful_macs);

    /* The matrix unit computes and writes complete output blocks, of 2 KiB each. */
    double block_output_count = fmax(output_count, output_bytes / get_element_size(tile));
    op->block_adjustment_macs =
        block_output_count * fmin(kernel_macs, source.dense_macs) - op->macs;

    /* The table has 1 row for a linear output or ReLU, 2 for HardSwish, and 5 for GELU or SiLU. */
    double term_count = multiply_dims(coefficients, TERM_AXIS, TERM_AXIS + 1);
    op->activation_term_count = block_output_count * fmax(term_count - 1, 0);
    return op->macs > 0 && isfinite(op->block_adjustment_macs + op->activation_term_count);
}

static bool parse_byte_count(dc_str *row, const char *key, double *byte_count)
{
    uint64_t value;
    if (!dc_str_skip_past(row, key) || !dc_consume_uint(row, &value))
        return false;
    *byte_count = (double)value;
    return true;
}

static bool parse_traffic(dc_str row, op_traffic_bytes *traffic)
{
    return parse_byte_count(&row, "dram_read\": ", &traffic->dram_read) &&
           parse_byte_count(&row, "dram_write\": ", &traffic->dram_write) &&
           parse_byte_count(&row, "vtcm_read\": ", &traffic->on_chip_read) &&
           parse_byte_count(&row, "vtcm_write\": ", &traffic->on_chip_write);
}

/* A Conv that the matrix unit cannot run, such as one with a large dilation, loads one operand per
 * MAC. From DRAM it reads only its windows and its weights, although the compiler counts its entire
 * input for each tile. */
static void correct_vector_conv_reads(const dc_schematic *schematic, uint64_t op_id,
                                      op_traffic_bytes *traffic)
{
    dc_str tile = dc_schematic_find_row(schematic, DC_SECTION_TILED_OPS, op_id);
    double position_count = multiply_dims(tile, 0, CHANNEL_AXIS);
    double channel_count = multiply_dims(tile, CHANNEL_AXIS, RANK);
    double kernel_bytes =
        parse_source_kernel(schematic, (uint32_t)op_id).useful_macs * get_element_size(tile);
    double operand_bytes = position_count * channel_count * kernel_bytes;
    if (operand_bytes > 0 && isfinite(operand_bytes)) {
        traffic->on_chip_read = operand_bytes;
        traffic->dram_read =
            fmin(traffic->dram_read, (position_count + channel_count) * kernel_bytes);
    }
}

static dc_kernel_class classify_kernel(dc_str name)
{
    static const char *const layout_names[] = {"Transpose", "Reshape", "rearrange", "ForceFormat"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(layout_names); i++)
        if (dc_str_contains(name, layout_names[i]))
            return DC_KERNEL_LAYOUT;
    return dc_str_contains(name, "Softmax") ? DC_KERNEL_SOFTMAX : DC_KERNEL_GENERIC;
}

const char *dc_schematic_parse_cost(const dc_schematic *schematic, uint64_t op_id, dc_str name,
                                    dc_op *op)
{
    op_traffic_bytes traffic;
    if (!parse_traffic(dc_schematic_find_row(schematic, DC_SECTION_TRAFFIC, op_id), &traffic))
        return "the op has no bandwidth row";
    double output_bytes = traffic.on_chip_write + traffic.dram_write;

    /* The compiler counts a slice's entire input as read. */
    if (dc_str_contains(name, "Slice"))
        traffic.on_chip_read = fmin(traffic.on_chip_read, output_bytes);
    if (op->unit != DC_HTP_MATRIX && dc_str_has_prefix(name, "q::ConvLayer_valid"))
        correct_vector_conv_reads(schematic, op_id, &traffic);
    op->dram_bytes = traffic.dram_read + traffic.dram_write;
    op->on_chip_bytes = traffic.on_chip_read + traffic.on_chip_write;
    op->kernel_class = classify_kernel(name);
    if (op->unit == DC_HTP_MATRIX && !parse_tile(schematic, op_id, output_bytes, op))
        return "the matrix tile has no shape";
    return NULL;
}
