/* A client is a thread that sends a harness's frames to its runtime, and checks the outputs. */
#ifndef TESTS_UNIT_CLIENT_FIXTURE_H
#define TESTS_UNIT_CLIENT_FIXTURE_H

#include "runtime_fixture.h"

enum { MAX_CLIENT_SPAN_COUNT = 1024 };

typedef struct {
    /* The number of requests that it keeps submitted; at most one client per runtime may submit. 0
     * selects decrest_run(). */
    uint32_t queue_depth;
    bool collects_any;      /* it uses decrest_collect_any() */
    uint64_t request_count; /* 0 continues until stop_client() */
} client_options;

typedef struct {
    runtime_harness *harness;
    client_options options;
    pthread_t thread;
    bool is_started;
    atomic_bool should_stop, has_finished;
    atomic_uint_fast64_t completed_count; /* with the expected outputs */

    /* Valid once the thread is joined. */
    decrest_error error;
    decrest_span spans[MAX_CLIENT_SPAN_COUNT]; /* the earliest ones */
    size_t span_count;
} test_client;

#define CLIENT_OPTIONS(...) ((client_options){__VA_ARGS__})

/* Freeing f->pool stops it. */
test_client *start_client(runtime_harness *harness, client_options options);

/* Starts a client that has been joined again, with its counts reset. */
void restart_client(test_client *client);

/* Waits for the thread, and fails the test if a request failed or had a wrong output. */
void join_client(test_client *client);

/* Like join_client(), but the client starts no further request. */
void stop_client(test_client *client);

#endif
