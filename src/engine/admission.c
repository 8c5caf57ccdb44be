#include "engine/admission.h"

#include <math.h>
#include <stddef.h>

/* A bucket holds this much time's worth of energy, so that a late wake-up costs no throughput. */
static const double BUCKET_CAPACITY_S = 0.05;

static const double MAX_THERMAL_WAIT_FACTOR = 9, MAX_THERMAL_WAIT_S = 1;

static void refill_bucket(dc_token_bucket *bucket, double now_s)
{
    if (isfinite(bucket->rate_w))
        bucket->level_j = fmin(bucket->level_j + bucket->rate_w * (now_s - bucket->updated_s),
                               bucket->rate_w * BUCKET_CAPACITY_S);
    else
        bucket->level_j = 0;
    bucket->updated_s = now_s;
}

/* The time at which the bucket's debt is repaid. */
static double get_repayment_time_s(const dc_token_bucket *bucket)
{
    return bucket->level_j < 0 ? bucket->updated_s - bucket->level_j / bucket->rate_w : -INFINITY;
}

static void charge_energy(dc_admission *admission, double energy_j, double now_s)
{
    dc_token_bucket *thermal = &admission->thermal_bucket, *power = &admission->power_bucket;
    refill_bucket(power, now_s);
    refill_bucket(thermal, now_s);
    if (isfinite(power->rate_w))
        power->level_j -= energy_j;
    if (isfinite(thermal->rate_w))
        thermal->level_j -= energy_j;
}

void dc_admission_init(dc_admission *admission)
{
    *admission = (dc_admission){.current_limit_a = INFINITY,
                                .power_bucket.rate_w = INFINITY,
                                .thermal_bucket.rate_w = INFINITY,
                                .resume_s = -INFINITY};
}

void dc_admission_set_power_budgets(dc_admission *admission, double power_budget_w,
                                    double thermal_budget_w, double now_s)
{
    charge_energy(admission, 0, now_s);
    admission->power_bucket.rate_w = power_budget_w;
    admission->thermal_bucket.rate_w = thermal_budget_w;
    charge_energy(admission, 0, now_s);
}

static bool should_precede(const dc_ticket *a, const dc_ticket *b)
{
    if (a->client->priority != b->client->priority)
        return a->client->priority > b->client->priority;
    return a->deadline_s < b->deadline_s;
}

void dc_admission_enqueue(dc_admission *admission, dc_ticket *ticket, double now_s)
{
    dc_ticket **link = &admission->waiting;
    while (*link && !should_precede(ticket, *link))
        link = &(*link)->next;
    ticket->enqueued_s = now_s;
    ticket->next = *link;
    *link = ticket;
}

static void unlink_ticket(dc_ticket **list, const dc_ticket *ticket)
{
    while (*list != ticket)
        list = &(*list)->next;
    *list = ticket->next;
}

void dc_admission_cancel(dc_admission *admission, dc_ticket *ticket)
{
    unlink_ticket(&admission->waiting, ticket);
}

static const dc_claim *get_granted_claim(const dc_ticket *ticket)
{
    return &ticket->claims[ticket->claim_index];
}

static bool is_same_group(const dc_ticket *ticket, const dc_admission_client *client,
                          uint32_t unit_index)
{
    return ticket->client == client && get_granted_claim(ticket)->unit_index == unit_index;
}

double dc_admission_get_current_a(const dc_admission *admission)
{
    double total_a = 0;
    for (const dc_ticket *ticket = admission->running; ticket; ticket = ticket->next) {
        /* Each group adds its maximum, as the sum of the increments along the list. */
        const dc_claim *claim = get_granted_claim(ticket);
        double counted_a = 0;
        for (const dc_ticket *other = admission->running; other != ticket; other = other->next)
            if (is_same_group(other, ticket->client, claim->unit_index))
                counted_a = fmax(counted_a, get_granted_claim(other)->peak_a);
        total_a += fmax(claim->peak_a - counted_a, 0);
    }
    return total_a;
}

/* What is running on a claim's unit. */
typedef struct {
    uint32_t client_run_count; /* of the claim's client */
    double client_peak_a, other_peak_a;
    bool has_exclusive_run, has_other_client, has_higher_priority;
} unit_occupancy;

static unit_occupancy get_occupancy(const dc_admission *admission,
                                    const dc_admission_client *client, uint32_t unit_index)
{
    unit_occupancy occupancy = {0};
    for (const dc_ticket *ticket = admission->running; ticket; ticket = ticket->next) {
        const dc_claim *claim = get_granted_claim(ticket);
        if (claim->unit_index != unit_index)
            continue;
        if (ticket->client == client) {
            occupancy.client_run_count++;
            occupancy.client_peak_a = fmax(occupancy.client_peak_a, claim->peak_a);
            occupancy.has_exclusive_run |= ticket->is_exclusive;
        } else {
            occupancy.has_other_client = true;
            occupancy.other_peak_a = fmax(occupancy.other_peak_a, claim->peak_a);
            occupancy.has_higher_priority |= ticket->client->priority > client->priority;
        }
    }
    return occupancy;
}

/* One pass over the waiting tickets in order, with what the earlier ones have reserved. */
typedef struct {
    const dc_admission *admission;
    double now_s, current_a;
    double reserved_a;
    uint32_t reserved_unit_mask;
    const dc_ticket *exclusive_waiter;
    const dc_ticket *blocked_ticket; /* the latest that could not start on any claim */
    dc_admission_timer *timer;
} grant_scan;

static void request_wakeup(const grant_scan *scan, dc_ticket *ticket, double time_s)
{
    if (time_s < scan->timer->time_s)
        *scan->timer = (dc_admission_timer){.ticket = ticket, .time_s = time_s};
}

static double get_wait_start_s(const dc_ticket *ticket)
{
    return fmax(ticket->enqueued_s, ticket->client->last_finished_s);
}

static double get_starvation_time_s(const dc_ticket *ticket)
{
    /* The client's other runs are no progress for an exclusive ticket. */
    if (ticket->is_exclusive)
        return ticket->enqueued_s + DC_STARVATION_TIMEOUT_S;
    return ticket->client->running_count ? INFINITY
                                         : get_wait_start_s(ticket) + DC_STARVATION_TIMEOUT_S;
}

/* The time before which pauses and pacing hold `ticket` back. */
static double get_earliest_start_s(const dc_admission *admission, const dc_ticket *ticket)
{
    if (!ticket->is_paced)
        return admission->resume_s;
    double max_thermal_wait_s =
        fmin(MAX_THERMAL_WAIT_FACTOR * ticket->claims[0].expected_s, MAX_THERMAL_WAIT_S);
    double thermal_start_s = fmin(get_repayment_time_s(&admission->thermal_bucket),
                                  get_wait_start_s(ticket) + max_thermal_wait_s);
    return fmax(admission->resume_s,
                fmax(get_repayment_time_s(&admission->power_bucket), thermal_start_s));
}

/* Whether the client's own runs keep `claim` from starting. That reserves nothing. */
static bool is_blocked_by_own_runs(const grant_scan *scan, const dc_ticket *ticket,
                                   const dc_claim *claim, const unit_occupancy *occupancy)
{
    const dc_ticket *waiter = scan->exclusive_waiter;
    if (waiter && waiter->client == ticket->client &&
        waiter->claims[0].unit_index == claim->unit_index)
        return true;
    return occupancy->has_exclusive_run ||
           occupancy->client_run_count >= (ticket->is_exclusive ? 1 : claim->max_concurrency) ||
           (ticket->client->is_serial &&
            ticket->client->running_count > occupancy->client_run_count);
}

/* Returns whether claim `claim_index` can start. If other clients block a ticket's first claim, it
 * reserves the unit and the current that it waits for. */
static bool try_claim(grant_scan *scan, const dc_ticket *ticket, uint32_t claim_index,
                      bool is_starved)
{
    const dc_admission *admission = scan->admission;
    const dc_claim *claim = &ticket->claims[claim_index];
    unit_occupancy occupancy = get_occupancy(admission, ticket->client, claim->unit_index);
    if (is_blocked_by_own_runs(scan, ticket, claim, &occupancy))
        return false;

    double added_a = fmax(claim->peak_a - occupancy.client_peak_a, 0);
    bool is_occupied = claim->is_unit_shared ? occupancy.has_higher_priority && !is_starved
                                             : occupancy.has_other_client;
    bool is_reserved = scan->reserved_unit_mask >> claim->unit_index & 1;
    bool has_current = !admission->running ||
                       scan->current_a + scan->reserved_a + added_a <= admission->current_limit_a;
    if (!is_occupied && !is_reserved && has_current)
        return true;
    if (claim_index == 0 && !is_reserved) {
        scan->reserved_unit_mask |= 1u << claim->unit_index;
        /* The unit's present client will have released its current by then. */
        scan->reserved_a += is_occupied ? fmax(added_a - occupancy.other_peak_a, 0) : added_a;
    }
    return false;
}

/* A queue is mostly such tickets, and if one cannot start, neither can a later one. */
static bool has_equal_claims(const dc_ticket *a, const dc_ticket *b)
{
    bool is_equal = a->client == b->client && a->is_exclusive == b->is_exclusive &&
                    a->claim_count == b->claim_count;
    for (uint32_t i = 0; is_equal && i < a->claim_count; i++)
        is_equal = a->claims[i].unit_index == b->claims[i].unit_index &&
                   a->claims[i].max_concurrency == b->claims[i].max_concurrency &&
                   a->claims[i].peak_a == b->claims[i].peak_a;
    return is_equal;
}

/* Returns whether `ticket` can start, and then sets its claim_index. */
static bool try_ticket(grant_scan *scan, dc_ticket *ticket, bool is_starved)
{
    if (scan->blocked_ticket && has_equal_claims(ticket, scan->blocked_ticket))
        return false;
    double start_s = get_earliest_start_s(scan->admission, ticket);
    if (start_s > scan->now_s) {
        request_wakeup(scan, ticket, start_s);
        return false;
    }
    for (ticket->claim_index = 0; ticket->claim_index < ticket->claim_count; ticket->claim_index++)
        if (try_claim(scan, ticket, ticket->claim_index, is_starved))
            return true;
    scan->blocked_ticket = ticket;
    if (ticket->is_exclusive)
        scan->exclusive_waiter = ticket;
    if (!is_starved)
        request_wakeup(scan, ticket, get_starvation_time_s(ticket));
    return false;
}

/* Scans either the starved tickets or the others. */
static dc_ticket *find_admissible_ticket(grant_scan *scan, bool is_starved)
{
    for (dc_ticket *ticket = scan->admission->waiting; ticket; ticket = ticket->next)
        if ((get_starvation_time_s(ticket) <= scan->now_s) == is_starved &&
            try_ticket(scan, ticket, is_starved))
            return ticket;
    return NULL;
}

dc_ticket *dc_admission_grant(dc_admission *admission, double now_s, dc_admission_timer *timer)
{
    *timer = (dc_admission_timer){.time_s = INFINITY};
    if (!admission->waiting)
        return NULL;
    grant_scan scan = {.admission = admission, .now_s = now_s, .timer = timer};
    if (isfinite(admission->current_limit_a))
        scan.current_a = dc_admission_get_current_a(admission);
    dc_ticket *ticket = find_admissible_ticket(&scan, true);
    if (!ticket)
        ticket = find_admissible_ticket(&scan, false);
    if (!ticket)
        return NULL;

    unlink_ticket(&admission->waiting, ticket);
    ticket->next = admission->running;
    admission->running = ticket;
    ticket->client->running_count++;
    ticket->started_s = now_s;
    ticket->current_limit_a = admission->current_limit_a;
    /* The expected energy is charged now, so that concurrent runs see it. */
    const dc_claim *claim = get_granted_claim(ticket);
    charge_energy(admission, claim->power_w * claim->expected_s, now_s);
    return ticket;
}

/* Thermal waits are bounded, so a larger debt would only delay unrelated later requests. The
 * running tickets' charges do not count, since their runs have yet to repay them. */
static void limit_thermal_debt(dc_admission *admission)
{
    dc_token_bucket *bucket = &admission->thermal_bucket;
    double max_debt_j = bucket->rate_w * MAX_THERMAL_WAIT_S;
    for (const dc_ticket *ticket = admission->running; ticket; ticket = ticket->next)
        max_debt_j += get_granted_claim(ticket)->power_w * get_granted_claim(ticket)->expected_s;
    bucket->level_j = fmax(bucket->level_j, -max_debt_j);
}

void dc_admission_finish(dc_admission *admission, dc_ticket *ticket, double now_s)
{
    const dc_claim *claim = get_granted_claim(ticket);
    unlink_ticket(&admission->running, ticket);
    ticket->client->running_count--;
    ticket->client->last_finished_s = now_s;
    charge_energy(admission, claim->power_w * (now_s - ticket->started_s - claim->expected_s),
                  now_s);
    limit_thermal_debt(admission);
    if (claim->pause_s > 0)
        admission->resume_s = fmax(admission->resume_s, now_s + claim->pause_s);
}
