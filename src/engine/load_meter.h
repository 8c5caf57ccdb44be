/* The load that an application puts on one runtime. */
#ifndef DC_ENGINE_LOAD_METER_H
#define DC_ENGINE_LOAD_METER_H

#include <stdbool.h>
#include <stdint.h>

/* A runtime is active while a request is in flight, and for this long afterwards. */
#define DC_ACTIVE_LINGER_S 0.1

/* Cumulative measures of a runtime's load. A request is in flight until it completes. */
typedef struct {
    uint32_t in_flight_count;
    double updated_s;   /* the latest submission or completion */
    double active_s;    /* see DC_ACTIVE_LINGER_S */
    double busy_s;      /* with at least one request in flight */
    double occupancy_s; /* the integral of in_flight_count */
    uint64_t completed_count;
    double element_count; /* of the completed requests' inputs */
    double partial_count; /* the finished fractions of the requests in flight, in a snapshot */
} dc_load_meter;

/* Accumulates the time until `now_s`. Call it before in_flight_count changes. */
void dc_load_meter_advance(dc_load_meter *load, double now_s);

static inline bool dc_load_meter_is_active(const dc_load_meter *load, double now_s, double linger_s)
{
    return load->in_flight_count || (load->completed_count && now_s < load->updated_s + linger_s);
}

#endif
