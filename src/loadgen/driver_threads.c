#include "loadgen/driver_threads.h"

#include "base/thread.h"

#include <math.h>

typedef struct {
    dc_driver_threads *group;
    dc_load_driver *driver;
    pthread_t thread;
    decrest_status status;
    decrest_error err;
} driver_thread;

struct dc_driver_threads {
    dc_load_driver *drivers;
    driver_thread *threads;
    size_t driver_count, started_count;
    double start_s;

    pthread_mutex_t mutex;
    pthread_cond_t failed;
    bool has_failure; /* guarded by `mutex` */
};

static void set_should_stop(const dc_driver_threads *group, bool should_stop)
{
    for (size_t i = 0; i < group->driver_count; i++)
        group->drivers[i].should_stop = should_stop;
}

static void *run_driver(void *argument)
{
    driver_thread *thread = argument;
    dc_driver_threads *group = thread->group;
    dc_load_driver *driver = thread->driver;
    if (driver->span_queue) {
        thread->status = dc_load_driver_measure(driver, group->start_s, &thread->err);
        dc_span_queue_set_watermark(driver->span_queue, driver->model_index, INFINITY);
    } else {
        thread->status = dc_load_driver_warm_up(driver, &thread->err);
    }
    if (thread->status != DECREST_OK) {
        set_should_stop(group, true);
        pthread_mutex_lock(&group->mutex);
        group->has_failure = true;
        pthread_cond_broadcast(&group->failed);
        pthread_mutex_unlock(&group->mutex);
    }
    return NULL;
}

static void join_threads(dc_driver_threads *group)
{
    set_should_stop(group, true);
    if (group->drivers[0].span_queue)
        dc_span_queue_close(group->drivers[0].span_queue);
    for (size_t i = 0; i < group->started_count; i++)
        pthread_join(group->threads[i].thread, NULL);
    set_should_stop(group, false);
    pthread_cond_destroy(&group->failed);
    pthread_mutex_destroy(&group->mutex);
}

decrest_status dc_driver_threads_start(dc_pool *pool, dc_load_driver *drivers, size_t driver_count,
                                       double start_s, dc_driver_threads **started_group,
                                       decrest_error *err)
{
    dc_driver_threads *group;
    DC_CHECK_ALLOC(group = DC_NEW(pool, dc_driver_threads, 1));
    *group =
        (dc_driver_threads){.drivers = drivers, .driver_count = driver_count, .start_s = start_s};
    DC_CHECK_ALLOC(group->threads = DC_NEW(pool, driver_thread, driver_count));
    pthread_mutex_init(&group->mutex, NULL);
    dc_cond_init(&group->failed);
    for (size_t i = 0; i < driver_count; i++) {
        driver_thread *thread = &group->threads[i];
        *thread = (driver_thread){.group = group, .driver = &drivers[i]};
        if (!dc_thread_start(&thread->thread, run_driver, thread)) {
            join_threads(group);
            return dc_fail_thread_start(err);
        }
        group->started_count++;
    }
    *started_group = group;
    return DECREST_OK;
}

bool dc_driver_threads_wait_for_failure(dc_driver_threads *group, double timeout_s)
{
    double deadline_s = dc_now_s() + timeout_s;
    pthread_mutex_lock(&group->mutex);
    while (!group->has_failure && dc_cond_wait_until(&group->failed, &group->mutex, deadline_s))
        continue;
    bool has_failure = group->has_failure;
    pthread_mutex_unlock(&group->mutex);
    return has_failure;
}

decrest_status dc_driver_threads_join(dc_driver_threads *group,
                                      const dc_load_driver **failed_driver, decrest_error *err)
{
    join_threads(group);
    for (size_t i = 0; i < group->driver_count; i++) {
        if (group->threads[i].status != DECREST_OK) {
            *failed_driver = &group->drivers[i];
            *err = group->threads[i].err;
            return group->threads[i].status;
        }
    }
    return DECREST_OK;
}
