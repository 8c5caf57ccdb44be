/* The values of the QNN provider's option `htp_performance_mode`, which sets the NPU's clock
 * frequency and voltage. The governor, decrest's run-time power policy, selects among them. */
#ifndef DC_DEVICE_PERFORMANCE_MODES_H
#define DC_DEVICE_PERFORMANCE_MODES_H

/* Each factor is relative to the first mode, `burst`. */
typedef struct {
    const char *name;
    double latency_factor;
    double peak_factor;  /* of the peak current */
    double power_factor; /* of the mean power */
} dc_performance_mode;

enum { DC_PERFORMANCE_MODE_COUNT = 4 };

/* Fastest first. Other modules call a mode's index its performance level. */
extern const dc_performance_mode dc_performance_modes[DC_PERFORMANCE_MODE_COUNT];

#endif
