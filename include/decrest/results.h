/* Results as JSON and CSV, byte for byte as the decrest command writes them.
 * In the library decrest-tools.
 *
 * JSON is one indented object in printable ASCII, followed by a newline. A number that is not
 * finite is null. An object's "origin" key maps each of its metrics to its provenance, such as
 * "measured". In strings, a byte that is not UTF-8 becomes the four characters \xNN.
 *
 * These functions only read `result`, so it may be a modified copy, for example with a shorter
 * list; a scan result must keep at least one schedule. Their output does not depend on the
 * locale. */
#ifndef DECREST_RESULTS_H
#define DECREST_RESULTS_H

#include <decrest/ab_test.h>
#include <decrest/calibrate.h>
#include <decrest/doctor.h>
#include <decrest/loadgen.h>
#include <decrest/simulate.h>
#include <decrest/split.h>
#include <decrest/sweep.h>
#include <decrest/system_status.h>

/**
 * @name JSON
 * @brief Serialize a result, as the corresponding command does with --json.
 * @param result The result to serialize. Not NULL.
 * @param options Where present, the options of the call that produced `result`. Not NULL.
 * @param[out] json The text, to be freed with decrest_free. NULL on failure.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK or DECREST_NO_MEMORY.
 * @note Thread-safe.
 * @{
 */

/** `decrest scan`. */
DECREST_API decrest_status decrest_scan_result_to_json(const decrest_scan_result *result,
                                                       char **json, decrest_error *err);

/** `decrest ab-test`. */
DECREST_API decrest_status decrest_ab_test_result_to_json(const decrest_ab_test_result *result,
                                                          char **json, decrest_error *err);

/** `decrest split` and `decrest verify`. */
DECREST_API decrest_status decrest_split_result_to_json(const decrest_split_result *result,
                                                        char **json, decrest_error *err);

/** `decrest trace`. */
DECREST_API decrest_status decrest_trace_result_to_json(const decrest_trace_result *result,
                                                        char **json, decrest_error *err);

/** `decrest compare`. */
DECREST_API decrest_status decrest_compare_result_to_json(const decrest_compare_result *result,
                                                          char **json, decrest_error *err);

/** `decrest calibrate`. */
DECREST_API decrest_status decrest_calibration_to_json(const decrest_calibration *result,
                                                       char **json, decrest_error *err);

/** `decrest run`. */
DECREST_API decrest_status decrest_loadgen_result_to_json(const decrest_loadgen_result *result,
                                                          char **json, decrest_error *err);

/** `decrest run` with several models. */
DECREST_API decrest_status decrest_workload_result_to_json(const decrest_workload_result *result,
                                                           char **json, decrest_error *err);

/** `decrest status`. */
DECREST_API decrest_status decrest_system_status_to_json(const decrest_system_status *result,
                                                         char **json, decrest_error *err);

/** `decrest simulate`. */
DECREST_API decrest_status decrest_simulation_to_json(const decrest_simulation *result, char **json,
                                                      decrest_error *err);

/** `decrest sweep`. Reads `options->is_dry_run` and `options->output_path`. */
DECREST_API decrest_status decrest_sweep_result_to_json(const decrest_sweep_result *result,
                                                        const decrest_sweep_options *options,
                                                        char **json, decrest_error *err);

/** `decrest fit`. Reads `options->output_path`. */
DECREST_API decrest_status decrest_fit_result_to_json(const decrest_fit_result *result,
                                                      const decrest_fit_options *options,
                                                      char **json, decrest_error *err);

/** `decrest doctor`. */
DECREST_API decrest_status decrest_doctor_result_to_json(const decrest_doctor_result *result,
                                                         char **json, decrest_error *err);

/** @} */

/**
 * @brief Serialize a failure as {"error": {"status": ..., "message": ...}}.
 * @param failure The error to serialize.
 * @param result_json NULL, or the text that a function above returned for a partial result, as
 *        decrest_split leaves with DECREST_UNVERIFIED. Its keys precede "error".
 * @param[out] json The text, to be freed with decrest_free. NULL on failure.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_NO_MEMORY, or DECREST_BAD_ARGUMENT if `result_json` is other text.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_error_to_json(const decrest_error *failure,
                                                 const char *result_json, char **json,
                                                 decrest_error *err);

/**
 * @brief Write the estimated current of the first SoC as CSV: time_s,estimated_current_a.
 * @param result From decrest_scan.
 * @param path The file to create or replace, atomically. See decrest_check_output_path.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_IO or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_scan_result_write_waveform(const decrest_scan_result *result,
                                                              const char *path, decrest_error *err);

/**
 * @brief Write the averaged inference as CSV: time_s,measured_current_a,p10,p90,papr.
 *
 * For a capture of power, the second column is measured_power_w.
 *
 * @param result From decrest_trace.
 * @param path The file to create or replace, atomically. See decrest_check_output_path.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_IO, DECREST_NO_MEMORY, or DECREST_BAD_INPUT if `result->inference`
 *         is NULL.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_trace_result_write_waveform(const decrest_trace_result *result,
                                                               const char *path,
                                                               decrest_error *err);

/**
 * @brief Check, before a long call, that an output would not replace a file that is still needed.
 * @param path The output file.
 * @param extension The required extension, such as ".csv", in any case. It protects inputs that
 *        the caller cannot list, such as a model's external weights.
 * @param protected_paths Inputs and other outputs. They need not exist; NULL items are skipped.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_NO_MEMORY, DECREST_IO if `path` exists and is not a regular file, or
 *         DECREST_BAD_ARGUMENT if it is protected or has another extension.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_check_output_path(const char *path, const char *extension,
                                                     decrest_strings protected_paths,
                                                     decrest_error *err);

/**
 * @brief Make a string safe to print on a terminal.
 *
 * Names and messages in results may hold any bytes of an input file. This replaces each byte of
 * invalid UTF-8, a control character, a line separator or a bidirectional override with \xNN.
 *
 * @param text The string to escape.
 * @param[out] buffer Receives the NUL-terminated copy, truncated between characters if necessary.
 * @param capacity The size of `buffer` in bytes, at least 1. 4 * strlen(text) + 1 always suffices.
 * @return `buffer`.
 * @note Thread-safe. Does not allocate.
 */
DECREST_API char *decrest_escape_text(const char *text, char *buffer, size_t capacity);

#endif
