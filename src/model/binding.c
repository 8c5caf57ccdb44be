#include "model/binding.h"

#include "model/tensor.h"

/* An output that ONNX Runtime allocated stays valid during this many submissions of its request.
 * With two, an application can release several requests, acquire them in any order, and still pass
 * each one's outputs to another. */
enum { OUTPUT_GENERATION_COUNT = 2 };

typedef struct {
    dc_ort_value *buffer; /* the binding's own; empty unless the tensor is numeric and static */
    dc_ort_value *value;  /* wraps the application's memory, or copies it if it is not numeric */
    const dc_ort_value *bound;      /* one of the above; NULL for an output without a buffer */
    dc_stored_output *referent;     /* the earlier output that `value` wraps, or NULL */
    dc_stored_output *old_referent; /* only during update_references */

    /* Outputs only. */
    dc_stored_output *generations[OUTPUT_GENERATION_COUNT]; /* the newest first */
    bool is_written_in_place;                               /* the runs write into `bound` */
    bool is_preserved;    /* generations[0] is the copy from preserve_alias */
    bool has_stale_shape; /* a run has contradicted the declared shape */
    bool is_replaced;     /* for that reason, the tensor now points at replacement_data */
    const void *replacement_data;
} io_state;

struct dc_binding {
    dc_pool *pool; /* a root pool, as boundary buffers are added from another thread */
    dc_binding_options options;

    /* Both are indexed like info->graph_io: inputs, outputs, and overridable initializers. */
    decrest_tensor *tensors;
    io_state *states;
    size_t input_count, output_end, tensor_count;

    dc_tensor_table *table;
    dc_feed_list feeds;        /* has capacity for all inputs */
    dc_str *feed_ranges;       /* the memory of each feed; empty if it is not numeric */
    bool *has_boundary_buffer; /* by tensor index */
};

/* Shared memory is scarce, and a unit copies from ordinary memory. */
static decrest_status allocate_buffer(const dc_binding_options *options, const dc_type *type,
                                      dc_ort_value *buffer, decrest_error *err)
{
    decrest_status status = dc_ort_value_allocate(buffer, options->shared_allocator, type, err);
    if (status != DECREST_OK && options->shared_allocator)
        status = dc_ort_value_allocate(buffer, NULL, type, err);
    return status;
}

static void destroy_binding(void *memory)
{
    dc_binding *binding = memory;
    dc_pool_free(binding->pool);
}

static decrest_status create_values(dc_binding *binding, decrest_error *err)
{
    const dc_binding_options *options = &binding->options;
    for (size_t i = 0; i < binding->tensor_count; i++) {
        const dc_type *type = &options->info->graph_io[i].info.type;
        io_state *state = &binding->states[i];
        DC_CHECK_ALLOC(state->buffer = dc_ort_value_new(binding->pool, options->ort));
        DC_CHECK_ALLOC(state->value = dc_ort_value_new(binding->pool, options->ort));
        if (i < binding->output_end && dc_type_is_static(type))
            DC_TRY(allocate_buffer(options, type, state->buffer, err));
    }
    /* Each output has its generations, and each tensor one referent. */
    size_t capacity = OUTPUT_GENERATION_COUNT * options->info->output_count + binding->tensor_count;
    DC_CHECK_ALLOC(dc_output_store_reserve(options->output_store, capacity));
    return DECREST_OK;
}

decrest_status dc_binding_create(dc_pool *pool, const dc_binding_options *options,
                                 decrest_request *request, dc_binding **binding, decrest_error *err)
{
    const dc_model_info *info = options->info;
    size_t input_count = info->inputs.count, output_end = input_count + info->output_count;
    size_t count = output_end + info->overridable_count;
    dc_binding *new_binding;
    DC_CHECK_ALLOC(new_binding =
                       dc_pool_alloc_resource(pool, sizeof *new_binding, destroy_binding));
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    *new_binding = (dc_binding){
        .pool = pool,
        .options = *options,
        .tensors = DC_NEW(pool, decrest_tensor, count),
        .states = DC_NEW(pool, io_state, count),
        .input_count = input_count,
        .output_end = output_end,
        .tensor_count = count,
        .table = dc_tensor_table_new(pool, options->ort, info->model->tensors.count),
        .feeds = {.names = DC_NEW(pool, const char *, count),
                  .values = DC_NEW(pool, const OrtValue *, count)},
        .feed_ranges = DC_NEW(pool, dc_str, count),
        .has_boundary_buffer = DC_NEW(pool, bool, info->model->tensors.count),
    };
    DC_CHECK_ALLOC(new_binding->tensors && new_binding->states && new_binding->table &&
                   new_binding->feeds.names && new_binding->feeds.values &&
                   new_binding->feed_ranges && new_binding->has_boundary_buffer);
    DC_TRY(create_values(new_binding, err));
    request->inputs = new_binding->tensors;
    request->input_count = input_count;
    request->outputs = new_binding->tensors + input_count;
    request->output_count = info->output_count;
    request->initializers = new_binding->tensors + output_end;
    request->initializer_count = info->overridable_count;
    *binding = new_binding;
    return DECREST_OK;
}

dc_tensor_table *dc_binding_get_table(const dc_binding *binding)
{
    return binding->table;
}

void dc_binding_reset(dc_binding *binding)
{
    for (size_t i = 0; i < binding->tensor_count; i++) {
        const dc_graph_io *io = &binding->options.info->graph_io[i];
        io_state *state = &binding->states[i];
        binding->tensors[i] =
            state->buffer->handle
                ? dc_tensor_from_type(io->info.name, &io->info.type, state->buffer->data)
                : dc_tensor_from_declaration(&io->declaration);
        state->is_replaced = false;
    }
}

static void clear_value(dc_ort_value *value)
{
    value->ort->api->ReleaseValue(value->handle);
    *value = (dc_ort_value){.ort = value->ort};
}

static decrest_status wrap_memory(dc_ort_value *value, const dc_type *type, void *data,
                                  decrest_error *err)
{
    const dc_ort *ort = value->ort;
    if (value->handle && value->data == data && dc_type_equal(&value->type, type))
        return DECREST_OK;
    clear_value(value);
    value->type = *type;
    value->data = data;
    OrtAllocator *allocator;
    DC_ORT(ort, "", GetAllocatorWithDefaultOptions(&allocator));
    DC_ORT(ort, "",
           CreateTensorWithDataAsOrtValue(
               allocator->Info(allocator), data, dc_tensor_compute_size(type), type->dims,
               type->rank, (ONNXTensorElementDataType)type->element, &value->handle));
    return DECREST_OK;
}

static bool is_output(const dc_binding *binding, size_t index)
{
    return index >= binding->input_count && index < binding->output_end;
}

/* Whether the application has left an initializer, or an input of optional type, without data. */
static bool is_omitted(const dc_binding *binding, size_t index)
{
    const dc_graph_io *io = &binding->options.info->graph_io[index];
    return !binding->tensors[index].data &&
           (index >= binding->output_end || io->declaration.is_optional);
}

/* Sets states[index].bound. Its handle is NULL for an omitted input. */
static decrest_status bind_tensor(dc_binding *binding, size_t index, decrest_error *err)
{
    const dc_graph_io *io = &binding->options.info->graph_io[index];
    const char *path = binding->options.info->model->path;
    decrest_tensor *tensor = &binding->tensors[index];
    io_state *state = &binding->states[index];
    if (is_output(binding, index) && !state->buffer->handle)
        return DECREST_OK;
    if (state->is_replaced && tensor->data == state->replacement_data)
        *tensor = dc_tensor_from_type(io->info.name, &io->info.type, state->bound->data);
    state->is_replaced = false;
    state->bound = state->value;

    if (is_omitted(binding, index)) {
        if (state->value->handle)
            clear_value(state->value);
        return DECREST_OK;
    }
    if (!io->declaration.shape.element) {
        clear_value(state->value);
        return dc_tensor_copy_to_value(path, &io->declaration, tensor, state->value, err);
    }
    dc_type type;
    DC_TRY(dc_tensor_check(path, &io->declaration, tensor, &type, err));
    if (!state->buffer->handle || tensor->data != state->buffer->data)
        return wrap_memory(state->value, &type, tensor->data, err);
    state->bound = state->buffer;
    return DECREST_OK;
}

/* Retains the earlier outputs that the request reads, and then releases the oldest generation. */
static void update_references(dc_binding *binding)
{
    dc_output_store *store = binding->options.output_store;
    for (size_t i = 0; i < binding->tensor_count; i++) {
        io_state *state = &binding->states[i];
        bool is_wrapper = state->bound == state->value && state->value->data;
        state->old_referent = state->referent;
        state->referent = is_wrapper ? dc_output_store_retain(store, state->value->data) : NULL;
    }
    for (size_t i = 0; i < binding->tensor_count; i++) {
        io_state *state = &binding->states[i];
        dc_output_store_release(store, state->old_referent);
        dc_output_store_release(store, state->generations[OUTPUT_GENERATION_COUNT - 1]);
        for (size_t age = OUTPUT_GENERATION_COUNT - 1; age > 0; age--)
            state->generations[age] = state->generations[age - 1];
        state->generations[0] = NULL;
        state->is_preserved = false;
    }
}

static bool overlaps_range(const dc_ort_value *value, dc_str range)
{
    uintptr_t start = (uintptr_t)value->data, range_start = (uintptr_t)range.data;
    return range_start - start < dc_type_count_bytes(&value->type) ||
           start - range_start < range.size;
}

/* Whether writing `output` would modify an input, as when a recurrent state is fed back. */
static bool overlaps_input(const dc_binding *binding, const dc_ort_value *output)
{
    for (size_t i = 0; i < binding->feeds.count; i++)
        if (overlaps_range(output, binding->feed_ranges[i]))
            return true;
    return false;
}

/* Sets the inputs in the table. If the request overrides or omits one, the table also gets the
 * complete list of its inputs. */
static void install_inputs(dc_binding *binding)
{
    dc_feed_list *feeds = &binding->feeds;
    bool is_customized = false;
    feeds->count = 0;
    for (size_t i = 0; i < binding->tensor_count; i++) {
        if (is_output(binding, i))
            continue;
        const dc_graph_io *io = &binding->options.info->graph_io[i];
        const dc_ort_value *value = binding->states[i].bound;
        bool is_required = i < binding->input_count;
        is_customized |= is_required != (value->handle != NULL);
        if (is_required)
            binding->table->values[io->tensor_index] = value->handle;
        if (!value->handle)
            continue;
        binding->feed_ranges[feeds->count] =
            (dc_str){value->data, dc_type_count_bytes(&value->type)};
        feeds->names[feeds->count] = io->info.name;
        feeds->values[feeds->count++] = value->handle;
    }
    binding->table->feeds = is_customized ? feeds : NULL;
}

void dc_binding_discard_intermediates(dc_binding *binding)
{
    dc_tensor_table_release_owned(binding->table);
    for (size_t i = binding->input_count; i < binding->output_end; i++) {
        const dc_graph_io *io = &binding->options.info->graph_io[i];
        const io_state *state = &binding->states[i];
        if (!io->is_alias)
            binding->table->values[io->tensor_index] =
                state->is_written_in_place ? state->bound->handle : NULL;
    }
}

decrest_status dc_binding_bind(dc_binding *binding, decrest_error *err)
{
    for (size_t i = 0; i < binding->tensor_count; i++)
        DC_TRY(bind_tensor(binding, i, err));
    update_references(binding);
    install_inputs(binding);
    for (size_t i = binding->input_count; i < binding->output_end; i++) {
        io_state *state = &binding->states[i];
        state->is_written_in_place = state->bound && !state->has_stale_shape &&
                                     !binding->options.info->graph_io[i].is_alias &&
                                     !overlaps_input(binding, state->bound);
    }
    dc_binding_discard_intermediates(binding);
    return DECREST_OK;
}

bool dc_binding_requires_cpu(const dc_binding *binding)
{
    return binding->table->feeds != NULL;
}

bool dc_binding_prepare_retry(dc_binding *binding)
{
    bool has_changed = false;
    for (size_t i = binding->input_count; i < binding->output_end; i++) {
        has_changed |= binding->states[i].is_written_in_place;
        binding->states[i].is_written_in_place = false;
    }
    dc_binding_discard_intermediates(binding);
    return has_changed;
}

/* Describes `value` in *tensor, and moves it to the store if the table owns it. */
static decrest_status store_output(dc_binding *binding, const dc_graph_io *io,
                                   const dc_ort_value *value, decrest_tensor *tensor,
                                   dc_stored_output **stored, decrest_error *err)
{
    dc_output_store *store = binding->options.output_store;
    dc_ort_value owned_value = *value;
    dc_pool *pool = NULL;
    if (value->type.element) {
        *tensor = dc_tensor_from_type(io->info.name, &value->type, value->data);
    } else {
        DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
        decrest_status status =
            dc_tensor_from_value(pool, value->ort, io->info.name, value->handle, tensor, err);
        if (status != DECREST_OK) {
            dc_pool_free(pool);
            return status;
        }
    }
    dc_output_store_release(store, *stored);
    if (!dc_tensor_table_disown(binding->table, io->tensor_index))
        owned_value.handle = NULL;
    *stored = owned_value.handle || pool ? dc_output_store_add(store, &owned_value, pool)
                                         : dc_output_store_retain(store, value->data);
    return DECREST_OK;
}

/* An output may be an input that the graph passes through. If the buffer of another output overlaps
 * that input, this saves its value as the newest generation, before the delivery overwrites it. */
static decrest_status preserve_alias(dc_binding *binding, size_t index, decrest_error *err)
{
    const dc_graph_io *io = &binding->options.info->graph_io[index];
    dc_output_store *store = binding->options.output_store;
    io_state *state = &binding->states[index];
    dc_ort_value value;
    DC_TRY(dc_tensor_table_get_view(binding->table, io->tensor_index, &value, err));
    dc_str range = {value.data, dc_type_count_bytes(&value.type)};
    bool is_overwritten = false;
    for (size_t i = binding->input_count; value.data && i < binding->output_end; i++) {
        const io_state *other = &binding->states[i];
        is_overwritten |= i != index && other->bound && !other->is_written_in_place &&
                          overlaps_range(other->bound, range);
    }
    if (!is_overwritten || state->is_preserved)
        return DECREST_OK;
    dc_ort_value copy = {.ort = value.ort};
    decrest_status status = dc_ort_value_allocate(&copy, NULL, &value.type, err);
    if (status != DECREST_OK) {
        clear_value(&copy);
        return status;
    }
    memcpy(copy.data, range.data, range.size);
    dc_output_store_release(store, state->generations[0]);
    state->generations[0] = dc_output_store_add(store, &copy, NULL);
    state->is_preserved = true;
    return DECREST_OK;
}

static decrest_status deliver_output(dc_binding *binding, size_t index, decrest_error *err)
{
    const dc_graph_io *io = &binding->options.info->graph_io[index];
    decrest_tensor *tensor = &binding->tensors[index];
    io_state *state = &binding->states[index];
    const dc_ort_value *bound = state->bound;
    dc_ort_value value;
    if (state->is_preserved)
        value = dc_stored_output_get_value(state->generations[0]);
    else
        DC_TRY(dc_tensor_table_get_view(binding->table, io->tensor_index, &value, err));
    if (bound && dc_type_equal(&bound->type, &value.type)) {
        if (value.data)
            memmove(bound->data, value.data, dc_type_count_bytes(&value.type));
        return DECREST_OK;
    }
    if (state->is_preserved)
        *tensor = dc_tensor_from_type(io->info.name, &value.type, value.data);
    else
        DC_TRY(store_output(binding, io, &value, tensor, &state->generations[0], err));
    state->has_stale_shape = state->is_replaced = bound != NULL;
    state->replacement_data = tensor->data;
    return DECREST_OK;
}

decrest_status dc_binding_deliver(dc_binding *binding, decrest_error *err)
{
    for (size_t i = binding->input_count; i < binding->output_end; i++)
        if (binding->options.info->graph_io[i].is_alias)
            DC_TRY(preserve_alias(binding, i, err));
    for (size_t i = binding->input_count; i < binding->output_end; i++)
        if (!binding->states[i].is_written_in_place)
            DC_TRY(deliver_output(binding, i, err));
    return DECREST_OK;
}

/* Memory from a provider's allocator must not outlive that provider. */
static bool is_in_ordinary_memory(const dc_ort_value *value)
{
    const OrtApi *api = value->ort->api;
    const OrtMemoryInfo *memory = NULL;
    const char *name = "";
    api->ReleaseStatus(api->GetTensorMemoryInfo(value->handle, &memory));
    if (memory)
        api->ReleaseStatus(api->MemoryInfoGetName(memory, &name));
    return strcmp(name, "Cpu") == 0;
}

/* Unlike a dc_ort_value, it outlives its runtime's dc_ort. */
typedef struct {
    const OrtApi *api;
    OrtValue *handle;
} detached_value;

static void release_detached_value(void *memory)
{
    const detached_value *value = memory;
    if (value->handle)
        value->api->ReleaseValue(value->handle);
}

void *dc_binding_detach_output(dc_binding *binding, size_t output_index)
{
    size_t index = binding->input_count + output_index;
    if (output_index >= binding->options.info->output_count ||
        !binding->states[index].generations[0] || binding->options.info->graph_io[index].is_alias)
        return NULL;
    dc_stored_output **stored = &binding->states[index].generations[0];
    dc_ort_value value = dc_stored_output_get_value(*stored);
    if (!value.handle || !value.data || !is_in_ordinary_memory(&value) ||
        (binding->table->feeds && overlaps_input(binding, &value)))
        return NULL;
    dc_pool *pool;
    void *owner = dc_result_new(1, &pool);
    detached_value *owned_value =
        owner ? dc_pool_alloc_resource(pool, sizeof *owned_value, release_detached_value) : NULL;
    if (!owned_value || !dc_output_store_try_remove(binding->options.output_store, *stored)) {
        decrest_free(owner);
        return NULL;
    }
    *owned_value = (detached_value){.api = value.ort->api, .handle = value.handle};
    *stored = NULL;
    return owner;
}

decrest_status dc_binding_add_boundary_buffers(dc_binding *binding, const dc_partition *partition,
                                               const dc_runner *runner, decrest_error *err)
{
    const dc_binding_options *options = &binding->options;
    for (size_t i = runner->input_count; partition->types && i < runner->tensor_count; i++) {
        uint32_t t = runner->tensors[i];
        if (binding->has_boundary_buffer[t] || options->info->model->tensors.items[t].is_output ||
            !dc_type_is_static(&partition->types[t]))
            continue;
        dc_ort_value *buffer;
        DC_CHECK_ALLOC(buffer = dc_ort_value_new(binding->pool, options->ort));
        DC_TRY(allocate_buffer(options, &partition->types[t], buffer, err));
        binding->table->values[t] = buffer->handle;
        binding->has_boundary_buffer[t] = true;
    }
    return DECREST_OK;
}

double dc_binding_count_input_elements(const dc_binding *binding)
{
    double count = 0;
    for (size_t i = 0; i < binding->input_count; i++)
        count += (double)dc_type_count_elements(&binding->states[i].bound->type);
    return count;
}

bool dc_binding_has_shape(const dc_binding *binding, const dc_exact_shape *shape)
{
    for (size_t i = 0; i < binding->input_count; i++)
        if (!dc_type_equal(&binding->states[i].bound->type, &shape->input_types[i]))
            return false;
    return true;
}

decrest_status dc_binding_copy_input(const dc_binding *binding, size_t input_index,
                                     dc_ort_value *copy, decrest_error *err)
{
    const dc_model_info *info = binding->options.info;
    return dc_tensor_copy_to_value(info->model->path, &info->graph_io[input_index].declaration,
                                   &binding->tensors[input_index], copy, err);
}

const dc_binding_options *dc_binding_get_options(const dc_binding *binding)
{
    return &binding->options;
}
