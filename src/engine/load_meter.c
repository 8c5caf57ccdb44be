#include "engine/load_meter.h"

#include <math.h>

void dc_load_meter_advance(dc_load_meter *load, double now_s)
{
    double elapsed_s = fmax(now_s - load->updated_s, 0);
    if (load->in_flight_count) {
        load->active_s += elapsed_s;
        load->busy_s += elapsed_s;
        load->occupancy_s += elapsed_s * load->in_flight_count;
    } else if (load->completed_count) {
        load->active_s += fmin(elapsed_s, DC_ACTIVE_LINGER_S);
    }
    load->updated_s += elapsed_s;
}
