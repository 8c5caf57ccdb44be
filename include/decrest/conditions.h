/* A snapshot of a device's battery, temperature and load sensors. An unknown value is NAN, or
 * DECREST_UNSURE. */
#ifndef DECREST_CONDITIONS_H
#define DECREST_CONDITIONS_H

#include <decrest/base.h>

/* The types of compute unit, and their count. */
typedef enum { DECREST_CPU, DECREST_GPU, DECREST_NPU } decrest_unit_kind;
enum { DECREST_UNIT_KINDS = 3 };

/**
 * @brief Get the names of the unit kinds, as JSON results spell them.
 * @return A static, NULL-terminated array indexed by decrest_unit_kind: "cpu", "gpu", "npu".
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_unit_kind_names(void);

/* An optional boolean: unknown, false or true. */
typedef enum { DECREST_UNSURE, DECREST_NO, DECREST_YES } decrest_answer;

typedef struct {
    double percent;        /* state of charge, 0 to 100 */
    double voltage_v;      /* terminal voltage */
    double open_circuit_v; /* voltage without load */
    double resistance_ohm; /* internal resistance */
    double temperature_c;  /* cell temperature */
    double draw_w;         /* discharge power of the whole device; negative while charging */
} decrest_battery;

typedef struct {
    double temperature_c; /* of the sensor that is nearest to throttling */
    double trip_c;        /* the trip point at which throttling begins */
    double load;          /* utilization by all processes, 0 to 1 */
    double power_w;       /* power consumption */
    double energy_j;      /* cumulative energy consumption, from an arbitrary origin */
} decrest_unit_conditions;

/* The system's own throttling, as Qualcomm's Android kernels report it. */
typedef struct {
    double npu_cooling_state;   /* the kernel's limit on the NPU's clock: 0 is none */
    double bcl_interrupt_count; /* the battery current limiter's (BCL) alarms since boot */
    double threshold_percent;   /* the system throttles at and below this state of charge */
} decrest_throttling;

/* Initialize with decrest_conditions_unknown: a zero is a valid reading. */
typedef struct {
    decrest_answer on_mains;    /* external power is connected, and the battery is not draining */
    decrest_answer has_battery; /* a system battery is present */
    decrest_answer saves_power; /* the operating system's power-saving mode is on */
    decrest_battery battery;
    decrest_unit_conditions units[DECREST_UNIT_KINDS]; /* indexed by decrest_unit_kind */
    decrest_unit_conditions board; /* the skin or board temperature, which all units affect */
    double thermal_headroom; /* Android's scale: 0 is no throttling, and 1 is severe throttling */
    decrest_throttling throttling;
} decrest_conditions;

/**
 * @brief Get conditions in which every value is unknown.
 * @return A struct whose numbers are NAN and whose answers are DECREST_UNSURE.
 * @note Thread-safe.
 */
DECREST_API decrest_conditions decrest_conditions_unknown(void);

/**
 * @brief Override sensor readings with values from the application, such as those of Android's
 *        BatteryManager.
 *
 * If `overrides` has a battery or a state of charge and `base` has no battery, base->on_mains is
 * ignored, because the sensors infer external power from a missing battery.
 *
 * @param base The values to use where `overrides` has none.
 * @param overrides The values that take precedence. Unknown and infinite values are ignored.
 * @return The merged conditions.
 * @note Thread-safe.
 */
DECREST_API decrest_conditions decrest_conditions_merge(const decrest_conditions *base,
                                                        const decrest_conditions *overrides);

/**
 * @brief Discover the sensors and read them once. This can block for milliseconds.
 * @param sysfs NULL to read the system's sensors, or a directory to read instead of /sys. With a
 *        directory, nothing outside it is read, and its proc/interrupts replaces /proc/interrupts.
 * @param conditions Receives the readings. On failure, every value is unknown.
 * @param err Receives the error on failure.
 * @return DECREST_OK, even if there are no sensors; DECREST_IO if `sysfs` is not a directory; or
 *         DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_conditions_read(const char *sysfs,
                                                   decrest_conditions *conditions,
                                                   decrest_error *err);

/* Conditions, with the source of each value. */
typedef struct decrest_readings decrest_readings;

/**
 * @brief Read the sensors as decrest_conditions_read does, and record the source of each value.
 * @param sysfs As for decrest_conditions_read.
 * @param readings Receives the result, or NULL on failure. Free it with decrest_free.
 * @param err Receives the error on failure.
 * @return As for decrest_conditions_read.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_readings_take(const char *sysfs, decrest_readings **readings,
                                                 decrest_error *err);

/**
 * @brief Get the values of a set of readings.
 * @param readings A result of decrest_readings_take.
 * @return A pointer that is valid until `readings` is freed.
 * @note Thread-safe.
 */
DECREST_API const decrest_conditions *decrest_readings_conditions(const decrest_readings *readings);

/**
 * @brief Get the file, directory or system call from which a value was read.
 * @param readings A result of decrest_readings_take.
 * @param field The address of a number or an answer in decrest_readings_conditions(readings).
 * @return A string that is valid until `readings` is freed, or NULL if the value is unknown or
 *         `field` points outside those conditions.
 * @note Thread-safe.
 */
DECREST_API const char *decrest_readings_source(const decrest_readings *readings,
                                                const void *field);

#endif
