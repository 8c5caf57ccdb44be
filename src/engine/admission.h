/* Admission control: decides which waiting run starts next, on which compute unit, and when. It is
 * pure (the time is a parameter, and it has no lock), so the engine and the simulator share it.
 *
 * A client is a model. A ticket stands for one run of a segment (a subgraph on one unit), and its
 * claims are the alternative units for that run. The rules are:
 *
 * - Order: higher priority first, and then the earlier deadline. A client that has not run for
 *   DC_STARVATION_TIMEOUT_S goes first, so that none starves.
 * - Current: a weighted semaphore. A run starts if the peak currents of all runs stay within the
 *   limit, or if nothing is running. The runs of one client on one unit count once, since the peak
 *   is that of the fully loaded unit. A waiting ticket reserves its current against later ones.
 * - Units: a shared unit (a CPU) runs several clients at once, but starts none beside a client of
 *   higher priority. Any other unit runs one client at a time.
 * - Pacing: token buckets, in joules, delay the first segment of a request. */
#ifndef DC_ENGINE_ADMISSION_H
#define DC_ENGINE_ADMISSION_H

#include <stdbool.h>
#include <stdint.h>

enum { DC_MAX_CLAIMS = 2, DC_MAX_ENGINE_UNITS = 32 };

#define DC_STARVATION_TIMEOUT_S 1.0

/* Zero-initialize it, and set `priority`. */
typedef struct {
    int32_t priority;
    bool is_serial; /* it uses one unit at a time */

    uint32_t running_count;
    double last_finished_s;
} dc_admission_client;

typedef struct {
    uint32_t unit_index; /* below DC_MAX_ENGINE_UNITS */
    bool is_unit_shared;
    uint32_t max_concurrency; /* of this client's runs on the unit */
    double peak_a;
    double power_w;    /* charged to the token buckets for the run's duration */
    double expected_s; /* the run's latency; 0 if unknown */
    double pause_s;    /* no run starts for this long after this one ends */
} dc_claim;

/* The caller owns a ticket, and sets the fields up to `claim_count` before enqueuing it. */
typedef struct dc_ticket {
    dc_admission_client *client;
    double deadline_s; /* absolute; it only orders the tickets */
    bool is_paced;
    bool is_exclusive; /* no other run of the client shares the unit; one such ticket at a time */
    dc_claim claims[DC_MAX_CLAIMS]; /* in order of preference */
    uint32_t claim_count;

    uint32_t claim_index;   /* the claim that was granted */
    double current_limit_a; /* when it was granted */
    double enqueued_s, started_s;
    struct dc_ticket *next;
} dc_ticket;

typedef struct {
    double rate_w; /* INFINITY if it does not pace */
    double level_j, updated_s;
} dc_token_bucket;

typedef struct {
    double current_limit_a; /* may be INFINITY; the caller may change it at any time */
    dc_token_bucket power_bucket, thermal_bucket;
    double resume_s; /* the end of the latest pause */
    dc_ticket *waiting, *running;
} dc_admission;

/* Starts with no limit and no pacing. */
void dc_admission_init(dc_admission *admission);

/* Sets the mean power that pacing allows; either may be INFINITY. The first is the application's
 * limit, and is always held. The second protects against heat: it delays a request by at most 9
 * times that request's own latency, and by at most 1 s. */
void dc_admission_set_power_budgets(dc_admission *admission, double power_budget_w,
                                    double thermal_budget_w, double now_s);

void dc_admission_enqueue(dc_admission *admission, dc_ticket *ticket, double now_s);

/* Removes a ticket that is waiting. */
void dc_admission_cancel(dc_admission *admission, dc_ticket *ticket);

/* The earliest time at which a ticket that is only waiting for time to pass may start. */
typedef struct {
    dc_ticket *ticket; /* NULL if there is none */
    double time_s;     /* then INFINITY */
} dc_admission_timer;

/* Starts the next ticket that may run, and returns it. Otherwise returns NULL and sets *timer. Call
 * it until it returns NULL after each change, and again at timer->time_s. */
dc_ticket *dc_admission_grant(dc_admission *admission, double now_s, dc_admission_timer *timer);

/* Ends a ticket that was granted. */
void dc_admission_finish(dc_admission *admission, dc_ticket *ticket, double now_s);

/* The sum of the running tickets' peak currents. */
double dc_admission_get_current_a(const dc_admission *admission);

#endif
