#include "loadgen/span_queue.h"

#include "base/thread.h"

#include <math.h>
#include <stdlib.h>

enum { INBOX_CAPACITY = 2048 };

struct dc_span_queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;

    /* Guarded by `mutex`. */
    dc_model_span inbox[INBOX_CAPACITY];
    size_t inbox_count;
    double *watermarks_s;
    size_t producer_count;
    bool is_closed;

    /* The consumer's. `pending` begins with the `batch_count` spans of the previous batch. */
    dc_pool *pool;
    DC_LIST(dc_model_span) pending;
    size_t batch_count;
    double batch_watermark_s;
};

static void destroy_queue(void *memory)
{
    dc_span_queue *queue = memory;
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->mutex);
}

dc_span_queue *dc_span_queue_new(dc_pool *pool, size_t producer_count)
{
    double *watermarks_s = DC_NEW(pool, double, producer_count);
    dc_span_queue *queue =
        watermarks_s ? dc_pool_alloc_resource(pool, sizeof *queue, destroy_queue) : NULL;
    if (!queue)
        return NULL;
    pthread_mutex_init(&queue->mutex, NULL);
    dc_cond_init(&queue->changed);
    for (size_t i = 0; i < producer_count; i++)
        watermarks_s[i] = -INFINITY;
    queue->watermarks_s = watermarks_s;
    queue->producer_count = producer_count;
    queue->pool = pool;
    queue->batch_watermark_s = -INFINITY;
    return queue;
}

void dc_span_queue_push(dc_span_queue *queue, const dc_model_span *span)
{
    pthread_mutex_lock(&queue->mutex);
    while (queue->inbox_count == INBOX_CAPACITY && !queue->is_closed)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    if (!queue->is_closed)
        queue->inbox[queue->inbox_count++] = *span;
    if (queue->inbox_count == INBOX_CAPACITY / 2)
        pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

void dc_span_queue_set_watermark(dc_span_queue *queue, size_t producer_index, double time_s)
{
    pthread_mutex_lock(&queue->mutex);
    queue->watermarks_s[producer_index] = time_s;
    if (time_s == INFINITY)
        pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

void dc_span_queue_close(dc_span_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

static double get_watermark_locked(const dc_span_queue *queue)
{
    double watermark_s = INFINITY;
    for (size_t i = 0; i < queue->producer_count; i++)
        watermark_s = fmin(watermark_s, queue->watermarks_s[i]);
    return watermark_s;
}

/* Moves the inbox to `pending`, which must have the capacity. Returns the lowest watermark. */
static double drain_inbox(dc_span_queue *queue, double deadline_s)
{
    pthread_mutex_lock(&queue->mutex);
    while (queue->inbox_count < INBOX_CAPACITY / 2 && get_watermark_locked(queue) < INFINITY)
        if (!dc_cond_wait_until(&queue->changed, &queue->mutex, deadline_s))
            break;
    memcpy(queue->pending.items + queue->pending.count, queue->inbox,
           queue->inbox_count * sizeof *queue->inbox);
    queue->pending.count += queue->inbox_count;
    queue->inbox_count = 0;
    double watermark_s = get_watermark_locked(queue);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    return watermark_s;
}

static int compare_spans(const void *a_item, const void *b_item)
{
    const decrest_span *a = &((const dc_model_span *)a_item)->span;
    const decrest_span *b = &((const dc_model_span *)b_item)->span;
    if (a->start_s != b->start_s)
        return a->start_s < b->start_s ? -1 : 1;
    return (a->end_s > b->end_s) - (a->end_s < b->end_s);
}

decrest_status dc_span_queue_pop(dc_span_queue *queue, double timeout_s, dc_span_batch *batch,
                                 decrest_error *err)
{
    DC_CHECK_ALLOC(DC_RESERVE(queue->pool, queue->pending, INBOX_CAPACITY));
    dc_model_span *spans = queue->pending.items;
    if (queue->batch_count) {
        queue->pending.count -= queue->batch_count;
        memmove(spans, spans + queue->batch_count, queue->pending.count * sizeof *spans);
        queue->batch_count = 0;
    }
    double watermark_s = drain_inbox(queue, dc_now_s() + timeout_s);
    if (watermark_s > queue->batch_watermark_s) {
        queue->batch_watermark_s = watermark_s;
        qsort(spans, queue->pending.count, sizeof *spans, compare_spans);
        while (queue->batch_count < queue->pending.count &&
               spans[queue->batch_count].span.start_s < watermark_s)
            queue->batch_count++;
    }
    *batch = (dc_span_batch){
        .spans = spans, .span_count = queue->batch_count, .is_last = watermark_s == INFINITY};
    return DECREST_OK;
}
