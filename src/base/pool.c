#include "base/pool.h"

#include "base/format.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* The header of an allocation, and a node in its pool's circular list. Each allocation is a
 * separate malloc, so that sanitizers check its bounds and lists can use realloc. */
typedef struct block {
    alignas(max_align_t) struct block *next;
    struct block *previous; /* the list is in allocation order */
    void (*destructor)(void *);
} block;

struct dc_pool {
    block sentinel;
};

static void unlink_block(block *entry)
{
    entry->next->previous = entry->previous;
    entry->previous->next = entry->next;
}

static void *link_block(block *entry)
{
    entry->next->previous = entry;
    entry->previous->next = entry;
    return entry + 1;
}

static bool would_overflow_size(size_t count, size_t item_size)
{
    return item_size && count > (PTRDIFF_MAX - sizeof(block)) / item_size;
}

void *dc_pool_alloc_resource(dc_pool *pool, size_t size, void (*release)(void *))
{
    block *entry = calloc(1, sizeof(block) + size);
    if (!entry)
        return NULL;
    entry->next = pool ? &pool->sentinel : entry;
    entry->previous = pool ? pool->sentinel.previous : entry;
    entry->destructor = release;
    return link_block(entry);
}

static void free_block(block *entry)
{
    unlink_block(entry);
    if (entry->destructor)
        entry->destructor(entry + 1);
    free(entry);
}

/* The destructor of a pool. Frees its blocks in reverse order of allocation. */
static void destroy_pool(void *memory)
{
    block *sentinel = &((dc_pool *)memory)->sentinel;
    for (block *entry = sentinel->previous, *previous_entry; entry != sentinel;
         entry = previous_entry) {
        previous_entry = entry->previous;
        free_block(entry);
    }
}

static dc_pool *allocate_pool(dc_pool *parent, size_t size)
{
    dc_pool *pool = dc_pool_alloc_resource(parent, size, destroy_pool);
    if (pool)
        pool->sentinel.next = pool->sentinel.previous = &pool->sentinel;
    return pool;
}

dc_pool *dc_pool_new(dc_pool *parent)
{
    return allocate_pool(parent, sizeof(dc_pool));
}

void dc_pool_free(dc_pool *pool)
{
    if (pool)
        free_block((block *)pool - 1);
}

/* A result, which the caller frees with decrest_free, directly follows its pool in one block. */
void *dc_result_new(size_t size, dc_pool **pool)
{
    *pool = allocate_pool(NULL, sizeof(dc_pool) + size);
    return *pool ? *pool + 1 : NULL;
}

void decrest_free(void *result)
{
    if (result)
        dc_pool_free((dc_pool *)result - 1);
}

static void free_adopted_result(void *memory)
{
    decrest_free(*(void **)memory);
}

bool dc_pool_adopt_result(dc_pool *pool, void *result)
{
    void **result_slot = dc_pool_alloc_resource(pool, sizeof *result_slot, free_adopted_result);
    if (result_slot)
        *result_slot = result;
    else
        decrest_free(result);
    return result_slot != NULL;
}

decrest_status dc_call_begin(dc_call *call, size_t result_size, decrest_error *err)
{
    call->result = dc_result_new(result_size, &call->result_pool);
    call->scratch_pool = call->result ? dc_pool_new(call->result_pool) : NULL;
    if (!call->scratch_pool)
        decrest_free(call->result);
    DC_CHECK_ALLOC(call->scratch_pool);
    return DECREST_OK;
}

void *dc_call_end(dc_call *call, bool keeps_result)
{
    dc_pool_free(keeps_result ? call->scratch_pool : call->result_pool);
    return keeps_result ? call->result : NULL;
}

void *dc_pool_alloc(dc_pool *pool, size_t count, size_t item_size)
{
    return would_overflow_size(count, item_size)
               ? NULL
               : dc_pool_alloc_resource(pool, count * item_size, NULL);
}

void *dc_pool_copy(dc_pool *pool, const void *items, size_t count, size_t item_size)
{
    void *copy = dc_pool_alloc(pool, count, item_size);
    return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

char *dc_format(dc_pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = dc_vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : DC_NEW(pool, char, (size_t)length + 1);
    if (text) {
        va_start(arguments, format);
        dc_vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

bool dc_list_grow(dc_pool *pool, void *items_pointer, size_t *capacity, size_t min_capacity,
                  size_t item_size)
{
    size_t new_capacity = *capacity < 8 ? 16 : *capacity * 2;
    if (new_capacity < min_capacity)
        new_capacity = min_capacity;
    if (would_overflow_size(new_capacity, item_size))
        return false;

    void *items;
    memcpy(&items, items_pointer, sizeof items);
    if (items) {
        block *resized_block =
            realloc((block *)items - 1, sizeof(block) + new_capacity * item_size);
        items = resized_block ? link_block(resized_block) : NULL;
    } else {
        items = dc_pool_alloc(pool, new_capacity, item_size);
    }
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = new_capacity;
    return true;
}
