/* The governor adapts inference to the state of charge, the temperatures and the peak current that
 * the battery can supply. docs/governor.md has the rules.
 *
 * A split model is an output of decrest_split(): the original model plus barriers, which are nodes
 * that pause the NPU's matrix unit to lower its peak current. A plan is a placement of the model on
 * compute units, together with the NPU's clock setting (QNN's "performance mode", which is distinct
 * from decrest_mode). Advice is the governor's current decision.
 *
 * The runtime contains a governor. The functions here are for an application that runs its
 * own ONNX Runtime session, and applies the governor's advice itself. */
#ifndef DECREST_GOVERNOR_H
#define DECREST_GOVERNOR_H

#include <decrest/conditions.h>

typedef enum {
    DECREST_AUTO,        /* selected from the state of charge and the temperatures */
    DECREST_PERFORMANCE, /* the fastest placement */
    DECREST_BALANCED,    /* prefers the NPU, at a reduced clock frequency */
    DECREST_SAVER,       /* the placement with the least energy, at a low clock frequency */
} decrest_mode;

/* The origin of the current limit. If both limits exist, the lower one applies. */
typedef enum {
    DECREST_UNLIMITED,  /* no limit is set or known */
    DECREST_BY_BATTERY, /* estimated from the battery's readings and the device description */
    DECREST_BY_APP,     /* decrest_governor_options.current_limit_a */
} decrest_limit_source;

/**
 * @brief Get the names of the modes.
 * @return A static NULL-terminated array, indexed by decrest_mode.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_mode_names(void);

/**
 * @brief Get the names of the limit sources.
 * @return A static NULL-terminated array, indexed by decrest_limit_source.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_limit_source_names(void);

/* A decision of the governor. It may be copied: its pointers refer to static strings. */
typedef struct {
    decrest_mode mode;     /* never DECREST_AUTO */
    char reason[96];       /* why that mode was selected, for display */
    const char *restraint; /* the constraint that limits performance, for display; or NULL */

    double current_limit_a;            /* the allowed peak current of inference, or INFINITY */
    decrest_limit_source limit_source; /* where that limit comes from */
    double peak_a;                     /* the selected plan's peak current; NAN without a plan */
    decrest_origin peak_origin;        /* DECREST_MEASURED or DECREST_ESTIMATED */

    bool keeps_barriers;  /* run the split model, rather than the original, on the NPU */
    const char *npu_mode; /* the value for ONNX Runtime's "ep.dynamic.qnn_htp_performance_mode" */
    double interval_s;    /* the minimum time between request starts (pacing), or 0 */

    /* No plan meets the current limit or the power limit, so the least demanding was selected. A
     * split model's estimated peak counts at the top of its interval, which is above peak_a. */
    bool nothing_fits;

    /* The state of charge has fallen to throttling.threshold_percent, or to 5% if that is unknown.
     * The operating system then throttles all inference, and barriers cannot prevent that. */
    bool is_system_throttled;

    double energy_j; /* measured per inference, above idle; NAN until the sensors provide it */

    /* On battery, the system has reported a battery alarm, or has limited a cool NPU, in the last
     * 5 minutes: see decrest_throttling. Barriers are then kept. */
    bool is_throttling_observed;
} decrest_advice;

/* Zero-initialize it: 0 or NULL selects a field's default, and no number may be negative. Only
 * `context` must outlive the call that takes the options. */
typedef struct {
    /* Any mode but the default, DECREST_AUTO, is pinned. Limits still apply. So does pacing for
     * trip points, unless the mode is DECREST_PERFORMANCE. */
    decrest_mode mode;

    double performance_percent; /* DECREST_PERFORMANCE applies above this charge; default 60 */
    double saver_percent;       /* DECREST_SAVER applies at or below this charge; default 20 */
    double hot_c;               /* a unit this hot selects the next slower mode; default 70 */
    double hysteresis_percent;  /* applies to both state-of-charge thresholds; default 3 */
    double hysteresis_c;        /* applies to hot_c; default 5 */

    /* The description file of this device model, with its peak currents and the voltage below
     * which it throttles. Without one, the default, the battery's current limit is unknown. */
    const char *device_path;

    /* A directory to read instead of /sys. If it is set, no other sensor source is used. */
    const char *sysfs;

    double current_limit_a; /* the maximum peak current of inference; default none */
    double power_limit_w; /* the maximum mean power of the units in use, including their idle power;
                             default none */

    /* Meeting these takes priority over the mode's preference. */
    double deadline_s; /* the maximum latency of one request; default 1 / rate_hz */
    double rate_hz;    /* the frame rate to sustain; default none */

    /* Optional. Called with the first advice, and whenever its mode, restraint, keeps_barriers,
     * npu_mode, nothing_fits, is_system_throttled or is_throttling_observed changes. It runs on a
     * decrest thread with no lock held. It may make any call, such as decrest_run, but must not
     * close its own governor or runtime. Changes during a call are reported as one after it.
     * `advice` is valid for the call. */
    void (*on_change)(void *context, const decrest_advice *advice);
    void *context; /* passed to on_change */
} decrest_governor_options;

/**
 * @brief Compute the advice for one set of conditions, for inference on the NPU.
 *
 * It reads no sensor, keeps no history and does not call options->on_change.
 *
 * @param model_path A split model, whose metadata provides the peak currents; or NULL.
 * @param options The options, or NULL for the defaults.
 * @param conditions The state of the device.
 * @param advice Receives the advice.
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT for an invalid option; DECREST_IO or DECREST_BAD_INPUT
 *     if the model or the device description cannot be read; or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_advise(const char *model_path,
                                          const decrest_governor_options *options,
                                          const decrest_conditions *conditions,
                                          decrest_advice *advice, decrest_error *err);

typedef struct decrest_governor decrest_governor;

/**
 * @brief Start a governor, which reads the sensors now and then once a second on its own thread.
 * @param model_path A split model, whose metadata provides the peak currents; or NULL.
 * @param options The options, or NULL for the defaults.
 * @param governor Receives the handle, or NULL on failure. Close it with decrest_governor_close().
 * @param err Receives the error.
 * @return The same statuses as decrest_advise().
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_governor_open(const char *model_path,
                                                 const decrest_governor_options *options,
                                                 decrest_governor **governor, decrest_error *err);

/**
 * @brief Stop a governor's thread, and free the governor.
 * @param governor The handle, or NULL.
 * @note No other call on `governor` may be in progress or follow. In a forked child, this is the
 *     only valid call on an inherited governor, and it does nothing.
 */
DECREST_API void decrest_governor_close(decrest_governor *governor);

/**
 * @brief Override sensor readings with values from the application, such as Android's
 *     BatteryManager. The advice is updated asynchronously.
 * @param governor The handle.
 * @param conditions Copied. Each value that is not NAN or DECREST_UNSURE replaces the corresponding
 *     reading until the next call. Initialize it with decrest_conditions_unknown().
 * @note Thread-safe.
 */
DECREST_API void decrest_governor_supply(decrest_governor *governor,
                                         const decrest_conditions *conditions);

/**
 * @brief Record one inference that ran according to the current advice.
 * @param governor The handle.
 * @param unit The unit that ran it. Later advice is for this unit; initially it is for the NPU.
 * @param duration_s Its latency. The call is ignored unless this is positive and finite, and `unit`
 *     is valid.
 * @note Thread-safe.
 */
DECREST_API void decrest_governor_note(decrest_governor *governor, decrest_unit_kind unit,
                                       double duration_s);

/**
 * @brief Get the latest advice. It only copies a struct, so it can be called for every request.
 * @param governor The handle.
 * @return A copy of the advice.
 * @note Thread-safe.
 */
DECREST_API decrest_advice decrest_governor_advice(decrest_governor *governor);

#endif
