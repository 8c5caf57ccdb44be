/* Maps the layer names that a profiler reports to the nodes of the ONNX model. */
#include "timing/timing.h"

#include <ctype.h>

/* Inclusive node indices. Both are DC_NONE if there is no match. */
typedef struct {
    uint32_t first_node, last_node;
} layer_node_range;

enum { UNMATCHED_RANGE_INDEX = 0 };

typedef struct {
    dc_pool *pool;
    const dc_model *model;
    dc_map node_indices;  /* node name -> node index */
    dc_map module_ranges; /* module path -> index in `ranges` */
    dc_map cached_ranges; /* layer name -> index in `ranges`, since every run repeats the names */
    DC_LIST(layer_node_range) ranges;
} layer_matcher;

/* ONNX Runtime and its QNN execution provider (for Qualcomm's NPU) append these to node names. "#"
 * matches one or more digits, and "*" one or more letters. */
static const char *const suffix_patterns[] = {
    "_kernel_time", ":OpId_# (cycles)",
    ":OpId_# (us)", "_token_#",
    "_#",           "/*Fusion",
    "/duplicated",  "/",
    "_nchwc",       "_nhwc",
    "_bn",          "_quant",
    "_new_reshape", "Reshape",
};

/* From ONNX Runtime's fusions, and from PyTorch's DataParallel and torch.compile wrappers. */
static const char *const prefixes[] = {"fused ", "module.", "_orig_mod."};

static bool strip_suffix(dc_str *name, const char *pattern)
{
    size_t size = name->size;
    for (size_t i = strlen(pattern); i-- > 0;) {
        int (*is_in_class)(int) = pattern[i] == '#' ? isdigit : pattern[i] == '*' ? isalpha : NULL;
        size_t previous_size = size;
        while (is_in_class && size && is_in_class((unsigned char)name->data[size - 1]))
            size--;
        if (!is_in_class && size && name->data[size - 1] == pattern[i])
            size--;
        if (size == previous_size)
            return false;
    }
    name->size = size;
    return true;
}

/* When decrest compiles a model for the NPU, it appends "@index@" to each node name. That is the
 * node's index in the rewritten model, not in matcher->model, so it is ignored. */
static bool strip_index_tag(dc_str *name)
{
    dc_str tag = *name, stem = dc_str_consume_token(&tag, '@');
    if (!dc_str_contains(tag, "@") || !isdigit((unsigned char)tag.data[0]))
        return false;
    *name = stem;
    return true;
}

static bool strip_any_suffix(dc_str *name)
{
    if (strip_index_tag(name))
        return true;
    for (size_t i = 0; i < DC_ARRAY_SIZE(suffix_patterns); i++)
        if (strip_suffix(name, suffix_patterns[i]))
            return true;
    return false;
}

/* Returns the node with this name, or else the producer of the tensor with it, or DC_NONE. */
static uint32_t find_node(const layer_matcher *matcher, dc_str name)
{
    uint32_t node_index = dc_map_get(&matcher->node_indices, name);
    if (node_index != DC_NONE)
        return node_index;
    uint32_t tensor_index = dc_map_get(&matcher->model->tensor_ids, name);
    return tensor_index == DC_NONE ? DC_NONE : matcher->model->tensors.items[tensor_index].producer;
}

static layer_node_range find_module_or_node(const layer_matcher *matcher, dc_str name)
{
    uint32_t range_index = dc_map_get(&matcher->module_ranges, name);
    if (range_index != DC_NONE && dc_map_get(&matcher->node_indices, name) == DC_NONE)
        return matcher->ranges.items[range_index];
    /* Strip one suffix at a time: "Add_1_2" matches "Add_1" if that exists, and else "Add". */
    uint32_t node_index = find_node(matcher, name);
    while (node_index == DC_NONE && strip_any_suffix(&name))
        node_index = find_node(matcher, name);
    return (layer_node_range){node_index, node_index};
}

/* Returns false if memory runs out. */
static bool resolve_name(layer_matcher *matcher, const char *layer_name, layer_node_range *range)
{
    dc_str name = dc_str_from_cstr(layer_name);
    uint32_t range_index = dc_map_get(&matcher->cached_ranges, name);
    if (range_index != DC_NONE) {
        *range = matcher->ranges.items[range_index];
        return true;
    }
    *range = find_module_or_node(matcher, name);
    dc_str stem = name;
    for (size_t i = 0; i < DC_ARRAY_SIZE(prefixes) && range->first_node == DC_NONE; i++)
        if (dc_str_consume_prefix(&stem, prefixes[i]))
            *range = find_module_or_node(matcher, stem);
    if (range->first_node == DC_NONE)
        return dc_map_put(&matcher->cached_ranges, name, UNMATCHED_RANGE_INDEX);
    return dc_map_put(&matcher->cached_ranges, name, (uint32_t)matcher->ranges.count) &&
           DC_PUSH(matcher->pool, matcher->ranges, *range);
}

/* Converts a node name from the TorchScript exporter, such as "/layer1/layer1.0/conv/Op", to its
 * module path, "layer1.0.conv". The scope of a numbered child repeats that of its parent. The
 * result's `data` is NULL if memory runs out. */
static dc_str convert_scopes_to_module_path(dc_pool *pool, dc_str name)
{
    char *path = DC_NEW(pool, char, name.size), *end = path;
    if (!path)
        return (dc_str){0};
    dc_str parent = dc_str_consume_token(&name, '/');
    for (;;) {
        dc_str scope = dc_str_consume_token(&name, '/');
        if (name.size == 0)
            return dc_str_from_range(path, end);
        bool repeats_parent = scope.size > parent.size && scope.data[parent.size] == '.' &&
                              dc_str_equal((dc_str){scope.data, parent.size}, parent);
        dc_str component = dc_str_skip(scope, repeats_parent ? parent.size + 1 : 0);
        if (end > path)
            *end++ = '.';
        end = mempcpy(end, component.data, component.size);
        parent = scope;
    }
}

/* Extends the range of the node's module, and of each parent module, to `node_index`. */
static decrest_status add_node_to_modules(layer_matcher *matcher, uint32_t node_index,
                                          decrest_error *err)
{
    const dc_node *node = &matcher->model->nodes.items[node_index];
    const dc_tensor *output = dc_node_get_output(matcher->model, node, 0);
    dc_str path = dc_node_get_layer_name(node);
    if (!output || output->is_constant || path.size > DC_MAX_LAYER_NAME)
        return DECREST_OK;
    if (dc_str_has_prefix(path, "/")) {
        path = convert_scopes_to_module_path(matcher->pool, path);
        DC_CHECK_ALLOC(path.data);
    } else if (path.data == node->name.data) {
        return DECREST_OK; /* the node has neither scopes nor module metadata */
    }

    for (dc_str remaining = path; remaining.size;) {
        dc_str component = dc_str_consume_token(&remaining, '.');
        dc_str module = dc_str_from_range(path.data, component.data + component.size);
        uint32_t range_index = dc_map_get(&matcher->module_ranges, module);
        if (range_index != DC_NONE) {
            matcher->ranges.items[range_index].last_node = node_index;
            continue;
        }
        layer_node_range range = {node_index, node_index};
        DC_CHECK_ALLOC(
            dc_map_put(&matcher->module_ranges, module, (uint32_t)matcher->ranges.count));
        DC_CHECK_ALLOC(DC_PUSH(matcher->pool, matcher->ranges, range));
    }
    return DECREST_OK;
}

/* dc_model_open names an unnamed node "Op:output". ONNX Runtime calls it "Op_N" and the QNN
 * provider "OpN", where N is its position in the file, not counting Constant nodes. */
static decrest_status add_unnamed_node_aliases(layer_matcher *matcher, decrest_error *err)
{
    static const char *const separators[] = {"", "_"};
    const dc_model *model = matcher->model;
    const dc_node **field_nodes; /* in file order; NULL for a field that is not a node */
    DC_CHECK_ALLOC(field_nodes = DC_NEW(matcher->pool, const dc_node *, model->graph_fields.count));
    for (size_t i = 0; i < model->nodes.count; i++)
        field_nodes[model->nodes.items[i].field_index] = &model->nodes.items[i];

    uint32_t position = 0;
    for (size_t field_index = 0; field_index < model->graph_fields.count; field_index++) {
        const dc_node *node = field_nodes[field_index];
        if (!node || dc_node_has_op(node, "Constant"))
            continue;
        dc_str output_name = node->name, op = dc_str_consume_token(&output_name, ':');
        bool is_unnamed = dc_str_equal(op, node->op) && output_name.size;
        for (size_t i = 0; is_unnamed && i < DC_ARRAY_SIZE(separators); i++) {
            const char *alias;
            DC_CHECK_ALLOC(alias = dc_format(matcher->pool, "%.*s%s%u", DC_STR_ARG(op),
                                             separators[i], position));
            DC_CHECK_ALLOC(dc_map_put(&matcher->node_indices, dc_str_from_cstr(alias),
                                      (uint32_t)(node - model->nodes.items)));
        }
        position++;
    }
    return DECREST_OK;
}

static decrest_status index_model(layer_matcher *matcher, decrest_error *err)
{
    /* At UNMATCHED_RANGE_INDEX. */
    DC_CHECK_ALLOC(DC_PUSH(matcher->pool, matcher->ranges, (layer_node_range){DC_NONE, DC_NONE}));
    DC_TRY(add_unnamed_node_aliases(matcher, err));
    for (uint32_t i = 0; i < matcher->model->nodes.count; i++) {
        dc_str name = matcher->model->nodes.items[i].name;
        if (name.size)
            DC_CHECK_ALLOC(dc_map_put(&matcher->node_indices, name, i));
        DC_TRY(add_node_to_modules(matcher, i, err));
    }
    return DECREST_OK;
}

static decrest_status match_layer(layer_matcher *matcher, dc_timed_layer *layer, decrest_error *err)
{
    layer_node_range start, end;
    DC_CHECK_ALLOC(resolve_name(
        matcher, layer->first_node_name ? layer->first_node_name : layer->name, &start));
    DC_CHECK_ALLOC(
        resolve_name(matcher, layer->last_node_name ? layer->last_node_name : layer->name, &end));
    bool is_matched = end.last_node != DC_NONE && start.first_node <= end.last_node;
    layer->first_node = is_matched ? start.first_node : DC_NONE;
    layer->last_node = is_matched ? end.last_node : DC_NONE;
    return DECREST_OK;
}

static decrest_status match_layers(layer_matcher *matcher, dc_timings *timings,
                                   double *unmatched_fraction, decrest_error *err)
{
    DC_TRY(index_model(matcher, err));
    double total_s = 0, unmatched_s = 0;
    for (size_t run_index = 0; run_index < timings->runs.count; run_index++) {
        const dc_timed_run *run = &timings->runs.items[run_index];
        for (dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count; layer++) {
            DC_TRY(match_layer(matcher, layer, err));
            total_s += layer->end_s - layer->start_s;
            unmatched_s += layer->first_node == DC_NONE ? layer->end_s - layer->start_s : 0;
        }
    }
    *unmatched_fraction = total_s > 0 ? unmatched_s / total_s : 1;
    return DECREST_OK;
}

decrest_status dc_timings_match(dc_pool *pool, dc_timings *timings, const dc_model *model,
                                double *unmatched_fraction, decrest_error *err)
{
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    layer_matcher matcher = {
        .pool = scratch_pool,
        .model = model,
        .node_indices.pool = scratch_pool,
        .module_ranges.pool = scratch_pool,
        .cached_ranges.pool = scratch_pool,
    };
    decrest_status status = match_layers(&matcher, timings, unmatched_fraction, err);
    dc_pool_free(scratch_pool);
    return status;
}
