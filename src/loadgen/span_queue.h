/* Merges the spans (executions of subgraphs) from several producer threads into one stream in order
 * of start time, for one consumer thread. A span is known only when its request completes, so each
 * producer publishes a watermark: a time before which none of its future spans starts. Only spans
 * after the lowest watermark are buffered. */
#ifndef DC_LOADGEN_SPAN_QUEUE_H
#define DC_LOADGEN_SPAN_QUEUE_H

#include "base/pool.h"
#include "loadgen/span.h"

typedef struct dc_span_queue dc_span_queue;

/* The consumer's thread owns `pool`. Returns NULL if out of memory. */
dc_span_queue *dc_span_queue_new(dc_pool *pool, size_t producer_count);

/* Blocks while the queue is full. */
void dc_span_queue_push(dc_span_queue *queue, const dc_model_span *span);

/* A producer's last call must set INFINITY. */
void dc_span_queue_set_watermark(dc_span_queue *queue, size_t producer_index, double time_s);

/* Makes dc_span_queue_push discard its span, for when the consumer has stopped. */
void dc_span_queue_close(dc_span_queue *queue);

typedef struct {
    const dc_model_span *spans; /* valid until the next dc_span_queue_pop */
    size_t span_count;
    bool is_last; /* every producer has finished */
} dc_span_batch;

/* Waits until the queue is half full, every producer has finished or `timeout_s` has passed. Then
 * returns the spans that start before the lowest watermark, sorted. */
decrest_status dc_span_queue_pop(dc_span_queue *queue, double timeout_s, dc_span_batch *batch,
                                 decrest_error *err);

#endif
