/* A discrete-event simulation of several models' requests. Each stage of a request is one ticket of
 * the engine's admission control, and each unit runs one stage at a time. */
#ifndef DC_SIM_REQUEST_QUEUE_H
#define DC_SIM_REQUEST_QUEUE_H

#include "engine/admission.h"
#include "sim/policy.h"

typedef enum {
    DC_SIM_FREE,
    DC_SIM_TRANSFERRING, /* until event_s; then its next stage is enqueued */
    DC_SIM_WAITING,      /* for admission */
    DC_SIM_RUNNING,      /* until event_s */
} dc_sim_request_status;

typedef struct {
    dc_ticket ticket;
    dc_sim_request_status status;
    double arrival_s, event_s;
    uint32_t stage_index;
    uint32_t config_indices[DC_SIM_MAX_STAGES]; /* of the placement at its arrival */
    double true_peak_a, true_power_w;           /* while it runs */
} dc_sim_request;

/* One model. It points into itself, so it must not be moved. */
typedef struct {
    dc_scenario scenario; /* with this model as the workload */
    dc_plant plant;       /* a copy of the device's state, for that scenario */
    dc_policy_state policy;
    dc_admission_client admission_client;
    dc_sim_request requests[DC_SIM_MAX_MODEL_REQUESTS];
    double next_frame_s; /* INFINITY for back-to-back requests */

    dc_plant_output output; /* of the latest step: rate, utilization, unit power and throttling */
    decrest_simulated_model result; /* the counts and the maximum latency */
    double latency_sum_s;
} dc_sim_client;

typedef struct {
    dc_admission admission;
    dc_sim_client *clients;
    size_t client_count;
    bool is_governed; /* claims follow policy.decision, and deadlines order the tickets */
    double now_s;

    double limit_a;    /* the governor's, even if admission does not enforce it */
    double max_peak_a; /* the maximum summed peak at the start of a run, in the latest step */
} dc_request_queue;

/* The scenario, plant and policy of each client must be initialized. */
void dc_request_queue_init(dc_request_queue *queue, dc_sim_client *clients, size_t client_count,
                           bool is_governed);

/* Advances by one second. New requests follow each client's policy.input. */
void dc_request_queue_run_step(dc_request_queue *queue);

#endif
