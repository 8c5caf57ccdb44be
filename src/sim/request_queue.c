#include "sim/request_queue.h"

void dc_request_queue_init(dc_request_queue *queue, dc_sim_client *clients, size_t client_count,
                           bool is_governed)
{
    *queue = (dc_request_queue){
        .clients = clients, .client_count = client_count, .is_governed = is_governed};
    dc_admission_init(&queue->admission);
    /* A random phase keeps the models' frames from arriving together. */
    for (dc_sim_client *client = clients; client < clients + client_count; client++) {
        double rate_hz = client->scenario.app.rate_hz;
        client->next_frame_s =
            rate_hz > 0 ? dc_random_uniform(&client->plant.random) / rate_hz : INFINITY;
    }
}

static dc_segment get_stage_segment(const dc_sim_request *request)
{
    uint32_t stage_index = request->stage_index;
    return dc_segment_make(stage_index, stage_index + 1, request->config_indices[stage_index]);
}

/* What the engine knows of the request's stage, which may differ from the true values. */
static dc_claim make_claim(const dc_request_queue *queue, const dc_sim_client *client,
                           const dc_sim_request *request)
{
    const dc_policy_state *policy = &client->policy;
    const dc_decision *decision = &policy->decision;
    dc_segment segment = get_stage_segment(request);
    uint32_t config_index = segment.config_index, level = policy->input.performance_level;
    decrest_unit_kind kind = dc_sim_get_unit_kind(config_index);
    const dc_performance_mode *mode = dc_get_performance_mode(kind, level);
    dc_claim claim = {.unit_index = kind,
                      .max_concurrency = 1,
                      .peak_a = policy->workload.configs[config_index].peak_a * mode->peak_factor,
                      .expected_s =
                          *dc_cost_table_get_entry(&policy->costs, segment) * mode->latency_factor};
    if (!queue->is_governed)
        return claim;
    bool is_segment_end = segment.end_stage == client->plant.stage_count ||
                          request->config_indices[segment.end_stage] != config_index;
    claim.peak_a = decision->peaks_a[config_index][level];
    claim.power_w = dc_power_budget_get_unit_power_w(&decision->budget, kind, level);
    if (is_segment_end && decision->pause_config_mask >> config_index & 1)
        claim.pause_s = decision->pause_s;
    return claim;
}

static void enqueue_stage(dc_request_queue *queue, dc_sim_client *client, dc_sim_request *request)
{
    double deadline_s = dc_scenario_get_deadline_s(&client->scenario);
    request->status = DC_SIM_WAITING;
    request->ticket = (dc_ticket){.client = &client->admission_client,
                                  .deadline_s = request->arrival_s,
                                  .is_paced = request->stage_index == 0,
                                  .claims = {make_claim(queue, client, request)},
                                  .claim_count = 1};
    if (queue->is_governed)
        request->ticket.deadline_s += deadline_s > 0 ? deadline_s : DC_STARVATION_TIMEOUT_S;
    dc_admission_enqueue(&queue->admission, &request->ticket, queue->now_s);
}

/* Returns false if the client's maximum number of requests is in flight. */
static bool submit_request(dc_request_queue *queue, dc_sim_client *client)
{
    const dc_plant_input *input = &client->policy.input;
    for (size_t i = 0; i < (size_t)client->scenario.app.max_concurrent_requests; i++) {
        dc_sim_request *request = &client->requests[i];
        if (request->status != DC_SIM_FREE)
            continue;
        *request = (dc_sim_request){.arrival_s = queue->now_s};
        for (const dc_segment *segment = input->segments;
             segment < input->segments + input->segment_count; segment++)
            for (uint32_t stage = segment->first_stage; stage < segment->end_stage; stage++)
                request->config_indices[stage] = segment->config_index;
        enqueue_stage(queue, client, request);
        return true;
    }
    return false;
}

static void finish_stage(dc_request_queue *queue, dc_sim_client *client, dc_sim_request *request)
{
    dc_admission_finish(&queue->admission, &request->ticket, queue->now_s);
    uint32_t stage_index = ++request->stage_index;
    if (stage_index < client->plant.stage_count) {
        bool changes_unit =
            request->config_indices[stage_index] != request->config_indices[stage_index - 1];
        request->status = DC_SIM_TRANSFERRING;
        request->event_s = queue->now_s + (changes_unit ? client->scenario.transfer_latency_s : 0);
        return;
    }
    double latency_s = queue->now_s - request->arrival_s;
    double deadline_s = dc_scenario_get_deadline_s(&client->scenario);
    request->status = DC_SIM_FREE;
    client->output.rate_hz++;
    client->latency_sum_s += latency_s;
    client->result.served_count++;
    client->result.late_count += deadline_s > 0 && latency_s > deadline_s;
    client->result.max_latency_s = fmax(client->result.max_latency_s, latency_s);
}

/* Handles the client's completions, transfers and arrivals that are due. */
static void process_events(dc_request_queue *queue, dc_sim_client *client)
{
    for (size_t i = 0; i < DC_SIM_MAX_MODEL_REQUESTS; i++) {
        dc_sim_request *request = &client->requests[i];
        if (request->status == DC_SIM_RUNNING && request->event_s <= queue->now_s)
            finish_stage(queue, client, request);
        if (request->status == DC_SIM_TRANSFERRING && request->event_s <= queue->now_s)
            enqueue_stage(queue, client, request);
    }
    if (client->next_frame_s <= queue->now_s) {
        if (!submit_request(queue, client))
            client->result.dropped_count++;
        client->next_frame_s += 1 / client->scenario.app.rate_hz;
    }
    while (isinf(client->next_frame_s) && submit_request(queue, client))
        continue;
}

static double sum_true_peaks_a(const dc_request_queue *queue)
{
    double peak_a = 0;
    for (size_t i = 0; i < queue->client_count; i++)
        for (size_t j = 0; j < DC_SIM_MAX_MODEL_REQUESTS; j++)
            if (queue->clients[i].requests[j].status == DC_SIM_RUNNING)
                peak_a += queue->clients[i].requests[j].true_peak_a;
    return peak_a;
}

/* The peaks that are drawn when a stage starts determine its throttling. */
static void start_stage(dc_request_queue *queue, dc_sim_client *client, dc_sim_request *request)
{
    dc_plant *plant = &client->plant;
    dc_plant_run run =
        dc_plant_evaluate_run(plant, get_stage_segment(request),
                              client->policy.input.performance_level, sum_true_peaks_a(queue));
    double noise_factor = exp(client->scenario.latency_sigma * dc_plant_sample_noise(plant));
    request->status = DC_SIM_RUNNING;
    request->event_s = queue->now_s + run.latency_s * noise_factor;
    request->true_peak_a = run.peak_a;
    request->true_power_w = run.power_w;
    client->output.throttled_fraction =
        fmax(client->output.throttled_fraction, run.throttled_fraction);
    client->output.throttling_factor = run.throttling_factor;
    queue->max_peak_a = fmax(queue->max_peak_a, dc_admission_get_current_a(&queue->admission));
}

/* Starts every admissible stage. Returns the time at which admission must be retried. */
static double grant_tickets(dc_request_queue *queue)
{
    dc_admission_timer timer;
    for (dc_ticket *ticket; (ticket = dc_admission_grant(&queue->admission, queue->now_s, &timer));)
        for (size_t i = 0; i < queue->client_count; i++)
            for (size_t j = 0; j < DC_SIM_MAX_MODEL_REQUESTS; j++)
                if (ticket == &queue->clients[i].requests[j].ticket)
                    start_stage(queue, &queue->clients[i], &queue->clients[i].requests[j]);
    return timer.time_s;
}

static double get_next_event_s(const dc_sim_client *client)
{
    double time_s = client->next_frame_s;
    for (size_t i = 0; i < DC_SIM_MAX_MODEL_REQUESTS; i++) {
        const dc_sim_request *request = &client->requests[i];
        if (request->status == DC_SIM_RUNNING || request->status == DC_SIM_TRANSFERRING)
            time_s = fmin(time_s, request->event_s);
    }
    return time_s;
}

/* A step is one second long, so its busy times are utilizations, and its energies are powers. */
static void accumulate_runs(dc_sim_client *client, double elapsed_s)
{
    for (size_t i = 0; i < DC_SIM_MAX_MODEL_REQUESTS; i++) {
        const dc_sim_request *request = &client->requests[i];
        if (request->status != DC_SIM_RUNNING)
            continue;
        uint32_t kind = request->ticket.claims[0].unit_index;
        client->output.utilization[kind] += elapsed_s;
        client->output.unit_power_w[kind] += elapsed_s * request->true_power_w;
    }
}

/* Resets the step's totals, and applies the latest decision to the tickets that are waiting. */
static void begin_step(const dc_request_queue *queue, dc_sim_client *client)
{
    client->output = (dc_plant_output){.throttling_factor = 1};
    for (size_t i = 0; i < DC_SIM_MAX_MODEL_REQUESTS; i++)
        if (client->requests[i].status == DC_SIM_WAITING)
            client->requests[i].ticket.claims[0] = make_claim(queue, client, &client->requests[i]);
}

void dc_request_queue_run_step(dc_request_queue *queue)
{
    double end_s = queue->now_s + 1;
    queue->max_peak_a = 0;
    for (size_t i = 0; i < queue->client_count; i++)
        begin_step(queue, &queue->clients[i]);
    while (queue->now_s < end_s) {
        for (size_t i = 0; i < queue->client_count; i++)
            process_events(queue, &queue->clients[i]);
        double next_s = fmin(grant_tickets(queue), end_s);
        for (size_t i = 0; i < queue->client_count; i++)
            next_s = fmin(next_s, get_next_event_s(&queue->clients[i]));
        for (size_t i = 0; i < queue->client_count; i++)
            accumulate_runs(&queue->clients[i], next_s - queue->now_s);
        queue->now_s = next_s;
    }
}
