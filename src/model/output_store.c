#include "model/output_store.h"

#include "base/thread.h"

struct dc_stored_output {
    uintptr_t address;
    size_t size;
    size_t ref_count;
    dc_ort_value value;
    dc_pool *pool;
    dc_stored_output *next, *previous; /* in the live list; the free list uses only `next` */
};

struct dc_output_store {
    dc_pool *pool; /* a root pool, so that the entries outlive the destructor's loop */
    pthread_mutex_t mutex;
    dc_stored_output live_list; /* the sentinel of a circular list, with the newest first */
    dc_stored_output *free_list;
};

static void free_output(const dc_stored_output *output)
{
    output->value.ort->api->ReleaseValue(output->value.handle);
    dc_pool_free(output->pool);
}

static void destroy_store(void *memory)
{
    dc_output_store *store = memory;
    dc_stored_output *sentinel = &store->live_list;
    for (const dc_stored_output *output = sentinel->next; output != sentinel; output = output->next)
        free_output(output);
    dc_pool_free(store->pool);
    pthread_mutex_destroy(&store->mutex);
}

dc_output_store *dc_output_store_new(dc_pool *pool)
{
    dc_output_store *store = dc_pool_alloc_resource(pool, sizeof *store, destroy_store);
    if (!store)
        return NULL;
    pthread_mutex_init(&store->mutex, NULL);
    store->live_list.next = store->live_list.previous = &store->live_list;
    store->pool = dc_pool_new(NULL);
    return store->pool ? store : NULL;
}

bool dc_output_store_reserve(dc_output_store *store, size_t count)
{
    dc_stored_output *entries = DC_NEW(store->pool, dc_stored_output, count);
    for (size_t i = 0; entries && i < count; i++) {
        entries[i].next = store->free_list;
        store->free_list = &entries[i];
    }
    return entries != NULL;
}

dc_stored_output *dc_output_store_add(dc_output_store *store, const dc_ort_value *value,
                                      dc_pool *pool)
{
    pthread_mutex_lock(&store->mutex);
    dc_stored_output *output = store->free_list;
    store->free_list = output->next;
    *output = (dc_stored_output){.address = (uintptr_t)value->data,
                                 .size = dc_type_count_bytes(&value->type),
                                 .ref_count = 1,
                                 .value = *value,
                                 .pool = pool,
                                 .next = store->live_list.next,
                                 .previous = &store->live_list};
    output->next->previous = output->previous->next = output;
    pthread_mutex_unlock(&store->mutex);
    return output;
}

dc_stored_output *dc_output_store_retain(dc_output_store *store, const void *address)
{
    pthread_mutex_lock(&store->mutex);
    dc_stored_output *sentinel = &store->live_list, *output = sentinel->next;
    while (output != sentinel && (uintptr_t)address - output->address >= output->size)
        output = output->next;
    if (output == sentinel)
        output = NULL;
    else
        output->ref_count++;
    pthread_mutex_unlock(&store->mutex);
    return output;
}

dc_ort_value dc_stored_output_get_value(const dc_stored_output *output)
{
    return output->value;
}

static void unlink_output_locked(dc_output_store *store, dc_stored_output *output)
{
    output->next->previous = output->previous;
    output->previous->next = output->next;
    output->next = store->free_list;
    store->free_list = output;
}

bool dc_output_store_try_remove(dc_output_store *store, dc_stored_output *output)
{
    pthread_mutex_lock(&store->mutex);
    bool is_removable = output->ref_count == 1 && !output->pool;
    if (is_removable)
        unlink_output_locked(store, output);
    pthread_mutex_unlock(&store->mutex);
    return is_removable;
}

void dc_output_store_release(dc_output_store *store, dc_stored_output *output)
{
    if (!output)
        return;
    pthread_mutex_lock(&store->mutex);
    bool is_last = --output->ref_count == 0;
    dc_stored_output copy = *output;
    if (is_last)
        unlink_output_locked(store, output);
    pthread_mutex_unlock(&store->mutex);
    if (is_last)
        free_output(&copy);
}
