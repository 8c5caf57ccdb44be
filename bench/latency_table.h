/* Reads a table of published latencies, and compiles the model of each row to obtain its
 * schedule: the operations that the NPU executes, in order. */
#ifndef BENCH_LATENCY_TABLE_H
#define BENCH_LATENCY_TABLE_H

#include "base/number.h"
#include "base/text.h"
#include "htp/compile.h"
#include "htp/estimate.h"
#include "rate_bounds.h"

#include <stdio.h>

enum { PRECISION_COUNT = 3, FLOAT_INDEX = 0, MAX_TABLE_BYTES = 1 << 20 };
enum { NETWORK, INPUT_SHAPE, PRECISION, SOC, DEVICE, ONNX_MS, QNN_DLC_MS, COLUMN_COUNT };

static const char table_header[] = "network,input_shape,precision,soc,device,onnx_ms,qnn_dlc_ms";
static const char *const precisions[PRECISION_COUNT] = {"float", "w8a8", "w8a16"};

typedef struct {
    const char *model_name; /* NETWORK_RESOLUTION_PRECISION */
    dc_str family;
    size_t soc_index, precision_index;
    double measured_s;
    dc_schedule schedule;
    dc_time_span *spans; /* scratch space for dc_estimate_simulate_schedule(), one per op */
} latency_row;

typedef DC_LIST(latency_row) latency_table;

/* Networks that share a building block are one family: ResNeXt and FCN belong to ResNet, and
 * MnasNet to MobileNet. Otherwise the family is the name up to its first digit or underscore. */
static dc_str get_family(dc_str network)
{
    if (dc_str_contains(network, "resnet") || dc_str_contains(network, "resnext"))
        return dc_str_from_cstr("resnet");
    if (dc_str_has_prefix(network, "mnasnet"))
        return dc_str_from_cstr("mobilenet");
    size_t size = 0;
    while (size < network.size && network.data[size] >= 'a')
        size++;
    return (dc_str){.data = network.data, .size = size};
}

static dc_str get_last_field(dc_str text, char separator)
{
    dc_str field = text;
    while (text.size)
        field = dc_str_consume_token(&text, separator);
    return field;
}

static decrest_status parse_row(dc_pool *pool, const char *path, dc_str line, latency_row *row,
                                decrest_error *err)
{
    dc_str cells[COLUMN_COUNT], remaining = line;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        cells[i] = dc_str_consume_token(&remaining, ',');
    dc_str network = get_last_field(cells[NETWORK], ':');
    dc_str resolution = get_last_field(cells[INPUT_SHAPE], 'x');
    *row = (latency_row){.family = get_family(network)};
    while (row->soc_index < SOC_COUNT && !dc_str_equal_cstr(cells[SOC], socs[row->soc_index].name))
        row->soc_index++;
    while (row->precision_index < PRECISION_COUNT &&
           !dc_str_equal_cstr(cells[PRECISION], precisions[row->precision_index]))
        row->precision_index++;
    double measured_ms;
    if (row->soc_index == SOC_COUNT || row->precision_index == PRECISION_COUNT ||
        !dc_parse_double(cells[cells[ONNX_MS].size ? ONNX_MS : QNN_DLC_MS], &measured_ms) ||
        measured_ms <= 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%.*s\": expected a known SoC and precision, and a latency > 0", path,
                       DC_STR_ARG(line));
    row->measured_s = measured_ms / 1e3;
    DC_CHECK_ALLOC(row->model_name =
                       dc_format(pool, "%.*s_%.*s_%s", DC_STR_ARG(network), DC_STR_ARG(resolution),
                                 precisions[row->precision_index]));
    return DECREST_OK;
}

static decrest_status read_table(dc_pool *pool, const char *path, latency_table *table,
                                 decrest_error *err)
{
    dc_str text;
    DC_TRY(dc_text_read(pool, path, MAX_TABLE_BYTES, &text, err));
    if (!dc_str_has_prefix(dc_consume_line(&text), table_header) || !text.size)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: expected rows under the header %s", path,
                       table_header);
    while (text.size) {
        latency_row row;
        DC_TRY(parse_row(pool, path, dc_consume_line(&text), &row, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, *table, row));
    }
    return DECREST_OK;
}

/* The copy outlives the compile's pool, which holds the model and its cache entry. */
static decrest_status copy_schedule(dc_pool *pool, const dc_schedule *source, dc_schedule *copy,
                                    decrest_error *err)
{
    DC_CHECK_ALLOC(DC_RESERVE(pool, copy->ops, source->ops.count));
    for (size_t i = 0; i < source->ops.count; i++) {
        dc_op op = source->ops.items[i];
        if (op.dependencies.count)
            DC_CHECK_ALLOC(op.dependencies.items =
                               dc_pool_copy(pool, op.dependencies.items, op.dependencies.count,
                                            sizeof(uint32_t)));
        DC_CHECK_ALLOC(DC_PUSH(pool, copy->ops, op));
    }
    for (size_t i = 0; i < source->graph_starts.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(pool, copy->graph_starts, source->graph_starts.items[i]));
    copy->macs = source->macs;
    copy->dram_bytes = source->dram_bytes;
    return DECREST_OK;
}

static decrest_status compile_row(dc_pool *pool, dc_toolchain *toolchain,
                                  const char *model_directory, latency_row *row, decrest_error *err)
{
    dc_compilation compilation = {.soc = socs[row->soc_index].number};
    dc_pool *scratch_pool;
    const char *path;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(path = dc_format(scratch_pool, "%s/%s.onnx", model_directory, row->model_name));
    DC_TRY(dc_model_open(scratch_pool, path, &compilation.model, err));
    DC_TRY(dc_compile_models(scratch_pool, toolchain, &compilation, 1, err));
    if (compilation.failure)
        return dc_fail(err, DECREST_REFUSED, "%s: %s", path, compilation.failure);
    if (compilation.schedule.graph_starts.count != 1)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: it compiles to %zu NPU graphs; expected 1, as in the measurement", path,
                       compilation.schedule.graph_starts.count);
    DC_TRY(copy_schedule(pool, &compilation.schedule, &row->schedule, err));
    DC_CHECK_ALLOC(row->spans = DC_NEW(pool, dc_time_span, row->schedule.ops.count));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

#endif
