/* Admission control, on a simulated clock. A client is a model, and a ticket is one run. */
#include "support.h"

#include "engine/admission.h"
#include "engine/shared_limits.h"

enum { CPU_INDEX, GPU_INDEX, NPU_INDEX, UNIT_COUNT };

static dc_claim make_claim(uint32_t unit_index, double peak_a)
{
    return (dc_claim){.unit_index = unit_index,
                      .is_unit_shared = unit_index == CPU_INDEX,
                      .max_concurrency = 1,
                      .peak_a = peak_a};
}

static dc_ticket make_ticket(dc_admission_client *client, uint32_t unit_index, double peak_a)
{
    return (dc_ticket){.client = client,
                       .is_paced = true,
                       .claims = {make_claim(unit_index, peak_a)},
                       .claim_count = 1};
}

static dc_ticket *grant_at(dc_admission *admission, double now_s)
{
    dc_admission_timer timer;
    return dc_admission_grant(admission, now_s, &timer);
}

/* Enqueues `ticket`, and returns whether it starts at once. */
static bool try_start(dc_admission *admission, dc_ticket *ticket, double now_s)
{
    dc_admission_enqueue(admission, ticket, now_s);
    return grant_at(admission, now_s) == ticket;
}

/* Starts `ticket` as early as pacing allows, and returns that time. */
static double start_when_allowed(dc_admission *admission, dc_ticket *ticket, double now_s)
{
    dc_admission_timer timer;
    dc_admission_enqueue(admission, ticket, now_s);
    if (dc_admission_grant(admission, now_s, &timer))
        return now_s;
    assert_ptr_equal(timer.ticket, ticket);
    assert_null(grant_at(admission, timer.time_s - 1e-6));
    assert_ptr_equal(grant_at(admission, timer.time_s), ticket);
    return timer.time_s;
}

static void test_runs_overlap_only_within_current_limit(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client clients[3] = {0};
    dc_ticket first = make_ticket(&clients[0], CPU_INDEX, 2.5);
    dc_ticket second = make_ticket(&clients[1], CPU_INDEX, 2.5);
    dc_ticket oversized = make_ticket(&clients[2], NPU_INDEX, 9);
    dc_admission_init(&admission);
    admission.current_limit_a = 3;
    assert_true(try_start(&admission, &first, 0));
    assert_false(try_start(&admission, &second, 0));
    admission.current_limit_a = 5;
    assert_ptr_equal(grant_at(&admission, 0), &second);
    assert_near(dc_admission_get_current_a(&admission), 5, 0);

    /* A run that exceeds the limit by itself starts once nothing else is running. */
    assert_false(try_start(&admission, &oversized, 0));
    dc_admission_finish(&admission, &first, 0.1);
    assert_null(grant_at(&admission, 0.1));
    dc_admission_finish(&admission, &second, 0.2);
    assert_ptr_equal(grant_at(&admission, 0.2), &oversized);
}

static void test_waiting_ticket_reserves_its_current(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client clients[3] = {0};
    dc_ticket running = make_ticket(&clients[0], CPU_INDEX, 1);
    dc_ticket large = make_ticket(&clients[1], NPU_INDEX, 2.5);
    dc_ticket small = make_ticket(&clients[2], GPU_INDEX, 1);
    dc_admission_init(&admission);
    admission.current_limit_a = 3;
    assert_true(try_start(&admission, &running, 0));
    assert_false(try_start(&admission, &large, 0));
    assert_false(try_start(&admission, &small, 0));
    dc_admission_cancel(&admission, &large);
    assert_ptr_equal(grant_at(&admission, 0), &small);
}

static void test_order_is_priority_then_deadline(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client clients[] = {{.priority = 0}, {.priority = 0}, {.priority = 1}};
    const double deadlines_s[] = {0.3, 0.2, 0.9};
    dc_ticket tickets[3];
    dc_admission_init(&admission);
    for (size_t i = 0; i < 3; i++) {
        tickets[i] = make_ticket(&clients[i], NPU_INDEX, 1);
        tickets[i].deadline_s = deadlines_s[i];
        dc_admission_enqueue(&admission, &tickets[i], 0);
    }
    for (size_t i = 3; i-- > 0;) {
        assert_ptr_equal(grant_at(&admission, 0), &tickets[i]);
        assert_null(grant_at(&admission, 0));
        dc_admission_finish(&admission, &tickets[i], 0);
    }
}

static void test_shared_unit_holds_back_only_lower_priority(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client low = {.priority = 0}, high = {.priority = 1};
    dc_ticket low_ticket = make_ticket(&low, CPU_INDEX, 1);
    dc_ticket high_ticket = make_ticket(&high, CPU_INDEX, 1);
    dc_admission_init(&admission);
    assert_true(try_start(&admission, &low_ticket, 0));
    assert_true(try_start(&admission, &high_ticket, 0));
    dc_admission_finish(&admission, &low_ticket, 0.1);
    assert_near(start_when_allowed(&admission, &low_ticket, 0.1), 0.1 + DC_STARVATION_TIMEOUT_S,
                1e-9);
}

static void test_replicas_share_peak_and_overflow_to_second_claim(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client client = {0};
    dc_ticket tickets[5];
    dc_admission_init(&admission);
    admission.current_limit_a = 5;
    for (size_t i = 0; i < 5; i++) {
        tickets[i] = make_ticket(&client, GPU_INDEX, 2);
        tickets[i].claims[1] = make_claim(CPU_INDEX, 2.5);
        tickets[i].claims[1].max_concurrency = 3;
        tickets[i].claim_count = 2;
        assert_int_equal(try_start(&admission, &tickets[i], 0), i < 4);
    }
    assert_int_equal(tickets[0].claim_index, 0);
    assert_int_equal(tickets[3].claim_index, 1);
    assert_near(dc_admission_get_current_a(&admission), 4.5, 0);
}

static void test_exclusive_ticket_drains_its_clients_runs(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client client = {0};
    dc_ticket first = make_ticket(&client, CPU_INDEX, 1), second, exclusive;
    first.claims[0].max_concurrency = 4;
    second = exclusive = first;
    exclusive.is_exclusive = true;
    dc_admission_init(&admission);
    assert_true(try_start(&admission, &first, 0));
    assert_false(try_start(&admission, &exclusive, 0));
    assert_false(try_start(&admission, &second, 0));
    dc_admission_finish(&admission, &first, 0);
    assert_ptr_equal(grant_at(&admission, 0), &exclusive);
    assert_null(grant_at(&admission, 0));
    dc_admission_finish(&admission, &exclusive, 0);
    assert_ptr_equal(grant_at(&admission, 0), &second);
}

static void test_pause_delays_every_unit(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client client = {0};
    dc_ticket first = make_ticket(&client, NPU_INDEX, 1), second = make_ticket(&client, 0, 1);
    first.claims[0].pause_s = 0.005;
    second.is_paced = false;
    dc_admission_init(&admission);
    assert_true(try_start(&admission, &first, 0));
    dc_admission_finish(&admission, &first, 0.02);
    assert_near(start_when_allowed(&admission, &second, 0.02), 0.025, 1e-12);
}

/* Runs one request of `duration_s` at 6 W from *now_s on, and returns how long it waited. */
static double run_paced(dc_admission *admission, dc_admission_client *client, double duration_s,
                        double *now_s)
{
    dc_ticket ticket = make_ticket(client, CPU_INDEX, 1);
    ticket.claims[0].power_w = 6;
    ticket.claims[0].expected_s = duration_s;
    double wait_s = start_when_allowed(admission, &ticket, *now_s) - *now_s;
    *now_s += wait_s + duration_s;
    dc_admission_finish(admission, &ticket, *now_s);
    return wait_s;
}

static void test_both_budgets_hold_mean_power(void **state)
{
    (void)state;
    const double budgets_w[][2] = {{2, INFINITY}, {INFINITY, 2}, {2, 3}, {3, 2}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(budgets_w); i++) {
        dc_admission admission;
        dc_admission_client client = {0};
        double now_s = 0;
        dc_admission_init(&admission);
        dc_admission_set_power_budgets(&admission, budgets_w[i][0], budgets_w[i][1], now_s);
        for (int run = 0; run < 1000; run++)
            run_paced(&admission, &client, 0.01, &now_s);
        assert_near(1000 * 0.01 * 6 / now_s, 2, 0.01);
    }
}

static void test_thermal_wait_is_bounded_by_own_latency(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client client = {0};
    double now_s = 0;
    dc_admission_init(&admission);
    dc_admission_set_power_budgets(&admission, INFINITY, 0.5, now_s);
    run_paced(&admission, &client, 0.5, &now_s);
    assert_near(run_paced(&admission, &client, 0.009, &now_s), 9 * 0.009, 1e-9);
    for (int run = 0; run < 5; run++)
        assert_at_most(run_paced(&admission, &client, 0.5, &now_s), 1 + 1e-9);
}

static void test_thermal_budget_paces_long_runs(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client client = {0};
    double now_s = 0;
    dc_admission_init(&admission);
    dc_admission_set_power_budgets(&admission, INFINITY, 4.8, now_s);
    run_paced(&admission, &client, 2, &now_s);
    assert_near(run_paced(&admission, &client, 2, &now_s), 0.5, 1e-9);
}

static void test_exclusive_ticket_is_not_starved_while_its_client_runs_elsewhere(void **state)
{
    (void)state;
    dc_admission admission;
    dc_admission_client urgent = {.priority = 1}, client = {0};
    dc_ticket urgent_run = make_ticket(&urgent, CPU_INDEX, 1);
    dc_ticket request = make_ticket(&client, NPU_INDEX, 1);
    dc_ticket probe = make_ticket(&client, CPU_INDEX, 1);
    probe.is_exclusive = true;
    dc_admission_init(&admission);
    assert_true(try_start(&admission, &urgent_run, 0));
    assert_true(try_start(&admission, &request, 0));
    assert_near(start_when_allowed(&admission, &probe, 0), DC_STARVATION_TIMEOUT_S, 0);
}

enum { CLIENT_COUNT = 4, TICKETS_PER_CLIENT = 3, TICKET_COUNT = CLIENT_COUNT * TICKETS_PER_CLIENT };

/* The peak current of the running tickets, computed independently of the code under test. */
static double sum_running_peaks(const dc_ticket *tickets, const double *end_times_s,
                                size_t *running_count)
{
    double peaks_a[CLIENT_COUNT][UNIT_COUNT] = {0}, total_a = 0;
    *running_count = 0;
    for (size_t i = 0; i < TICKET_COUNT; i++) {
        if (isinf(end_times_s[i]))
            continue;
        const dc_claim *claim = &tickets[i].claims[tickets[i].claim_index];
        double *peak_a = &peaks_a[i / TICKETS_PER_CLIENT][claim->unit_index];
        total_a += fmax(claim->peak_a - *peak_a, 0);
        *peak_a = fmax(*peak_a, claim->peak_a);
        ++*running_count;
    }
    return total_a;
}

/* Every client always has work, with random priorities, units, peaks and durations. */
static void test_saturating_clients_keep_limit_and_none_starves(void **state)
{
    fixture *f = *state;
    const double max_duration_s = 0.05;
    while (next_seed(f, 40)) {
        dc_admission admission;
        dc_admission_client clients[CLIENT_COUNT] = {0};
        dc_ticket tickets[TICKET_COUNT];
        double end_times_s[TICKET_COUNT], now_s = 0;
        dc_admission_init(&admission);
        admission.current_limit_a = 2 + 4 * dc_random_uniform(&f->random);
        for (size_t i = 0; i < CLIENT_COUNT; i++)
            clients[i].priority = (int32_t)dc_random_below(&f->random, 3);
        for (size_t i = 0; i < TICKET_COUNT; i++) {
            tickets[i] = make_ticket(&clients[i / TICKETS_PER_CLIENT],
                                     dc_random_below(&f->random, UNIT_COUNT),
                                     0.5 + 3 * dc_random_uniform(&f->random));
            tickets[i].claims[0].max_concurrency = 1 + dc_random_below(&f->random, 3);
            end_times_s[i] = INFINITY;
            dc_admission_enqueue(&admission, &tickets[i], now_s);
        }
        while (now_s < 20) {
            dc_admission_timer timer;
            for (dc_ticket *ticket; (ticket = dc_admission_grant(&admission, now_s, &timer));) {
                size_t running_count;
                end_times_s[ticket - tickets] =
                    now_s + max_duration_s * dc_random_uniform(&f->random);
                double total_a = sum_running_peaks(tickets, end_times_s, &running_count);
                if (running_count > 1)
                    assert_at_most(total_a, admission.current_limit_a + 1e-9);
            }
            size_t next_index = 0;
            for (size_t i = 0; i < TICKET_COUNT; i++)
                next_index = end_times_s[i] < end_times_s[next_index] ? i : next_index;
            now_s = fmin(end_times_s[next_index], timer.time_s);
            for (size_t i = 0; i < CLIENT_COUNT; i++)
                assert_at_most(now_s - clients[i].last_finished_s,
                               DC_STARVATION_TIMEOUT_S + (CLIENT_COUNT + 1) * max_duration_s);
            if (now_s < end_times_s[next_index])
                continue;
            end_times_s[next_index] = INFINITY;
            dc_admission_finish(&admission, &tickets[next_index], now_s);
            tickets[next_index].deadline_s = now_s;
            dc_admission_enqueue(&admission, &tickets[next_index], now_s);
        }
    }
}

static void test_strictest_limits_and_fastest_allowed_level_are_shared(void **state)
{
    (void)state;
    const dc_decision fast = {.advice.current_limit_a = 3,
                              .budget = {.application_w = INFINITY, .thermal_w = 2}},
                      slow = {.advice.current_limit_a = 4,
                              .budget = {.application_w = INFINITY, .thermal_w = 5},
                              .performance_level = 2,
                              .min_performance_level = 1};
    dc_shared_limits limits = dc_shared_limits_make();
    const uint32_t npu_mask = 1 << 1;
    const dc_placement on_cpu = {.segments = {dc_segment_make(0, 1, 0)}, .segment_count = 1},
                       on_npu = {.segments = {dc_segment_make(0, 1, 1)}, .segment_count = 1};
    dc_shared_limits_add_decision(&limits, &fast, &on_cpu, 0);
    assert_int_equal(dc_shared_limits_get_level(&limits), DC_PERFORMANCE_MODE_COUNT - 1);
    dc_shared_limits_add_decision(&limits, &fast, &on_cpu, npu_mask);
    assert_int_equal(dc_shared_limits_get_level(&limits), 0);
    dc_shared_limits_add_decision(&limits, &slow, &on_npu, npu_mask);
    assert_int_equal(dc_shared_limits_get_level(&limits), 2);
    dc_shared_limits_add_decision(&limits, &fast, &on_npu, npu_mask);
    assert_int_equal(dc_shared_limits_get_level(&limits), 1);

    dc_admission admission;
    dc_admission_init(&admission);
    dc_shared_limits_apply(&limits, 6, &admission, 0);
    assert_near(admission.current_limit_a, 3, 0);
    assert_near(admission.thermal_bucket.rate_w, 2, 0);
    assert_near(admission.power_bucket.rate_w, 6, 0);
}

static void test_only_several_segments_under_limit_run_serially(void **state)
{
    (void)state;
    const dc_decision limited = {.advice.current_limit_a = 3},
                      unlimited = {.advice.current_limit_a = INFINITY},
                      pipelined = {.advice.current_limit_a = 3, .allows_overlap = true};
    const dc_placement one_segment = {.segment_count = 1}, two_segments = {.segment_count = 2};
    assert_true(dc_decision_requires_serial_runs(&limited, &two_segments));
    assert_false(dc_decision_requires_serial_runs(&limited, &one_segment));
    assert_false(dc_decision_requires_serial_runs(&unlimited, &two_segments));
    assert_false(dc_decision_requires_serial_runs(&pipelined, &two_segments));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_runs_overlap_only_within_current_limit),
        TEST(test_waiting_ticket_reserves_its_current),
        TEST(test_order_is_priority_then_deadline),
        TEST(test_shared_unit_holds_back_only_lower_priority),
        TEST(test_replicas_share_peak_and_overflow_to_second_claim),
        TEST(test_exclusive_ticket_drains_its_clients_runs),
        TEST(test_pause_delays_every_unit),
        TEST(test_both_budgets_hold_mean_power),
        TEST(test_thermal_wait_is_bounded_by_own_latency),
        TEST(test_thermal_budget_paces_long_runs),
        TEST(test_exclusive_ticket_is_not_starved_while_its_client_runs_elsewhere),
        TEST(test_saturating_clients_keep_limit_and_none_starves),
        TEST(test_strictest_limits_and_fastest_allowed_level_are_shared),
        TEST(test_only_several_segments_under_limit_run_serially),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
