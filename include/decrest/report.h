/* A result as a single-file HTML page, byte for byte as the decrest command writes it with
 * --report. In the library decrest-tools. docs/report.md describes each page. */
#ifndef DECREST_REPORT_H
#define DECREST_REPORT_H

#include <decrest/ab_test.h>
#include <decrest/fit.h>
#include <decrest/loadgen.h>
#include <decrest/simulate.h>
#include <decrest/split.h>

/**
 * @name Reports of results
 * @brief Write the page for a result: its summary, its JSON and the series for its charts.
 * @param result The result of a successful call. It is only read.
 * @param options Where present, the options of that call. Not NULL.
 * @param subject What the page is about, for its title. The command passes its first operand, such
 *        as the model's path. Not NULL.
 * @param path The file to create or replace, atomically. See decrest_report_check.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_IO or DECREST_NO_MEMORY, unless stated otherwise.
 * @note Thread-safe.
 * @{
 */

/** `decrest scan`. */
DECREST_API decrest_status decrest_scan_result_write_report(const decrest_scan_result *result,
                                                            const char *subject, const char *path,
                                                            decrest_error *err);

/** `decrest ab-test`. */
DECREST_API decrest_status decrest_ab_test_result_write_report(const decrest_ab_test_result *result,
                                                               const char *subject,
                                                               const char *path,
                                                               decrest_error *err);

/** `decrest split`. Reads `options->gamma`. */
DECREST_API decrest_status decrest_split_result_write_report(const decrest_split_result *result,
                                                             const decrest_split_options *options,
                                                             const char *subject, const char *path,
                                                             decrest_error *err);

/** `decrest trace`. Charts the entire capture only if `capture.keeps_outline` was set. */
DECREST_API decrest_status decrest_trace_result_write_report(const decrest_trace_result *result,
                                                             const char *subject, const char *path,
                                                             decrest_error *err);

/** `decrest compare`. */
DECREST_API decrest_status decrest_compare_result_write_report(const decrest_compare_result *result,
                                                               const char *subject,
                                                               const char *path,
                                                               decrest_error *err);

/** `decrest run`. Returns DECREST_BAD_ARGUMENT unless the option `records_history` was set. */
DECREST_API decrest_status decrest_loadgen_result_write_report(const decrest_loadgen_result *result,
                                                               const char *subject,
                                                               const char *path,
                                                               decrest_error *err);

/** `decrest run` with several models. It also requires the option `records_history`. */
DECREST_API decrest_status
decrest_workload_result_write_report(const decrest_workload_result *result, const char *subject,
                                     const char *path, decrest_error *err);

/** `decrest simulate`. */
DECREST_API decrest_status decrest_simulation_write_report(const decrest_simulation *result,
                                                           const char *subject, const char *path,
                                                           decrest_error *err);

/** `decrest fit`. */
DECREST_API decrest_status decrest_fit_result_write_report(const decrest_fit_result *result,
                                                           const char *subject, const char *path,
                                                           decrest_error *err);

/** @} */

/**
 * @brief Check, before a long call, that a report can be written.
 * @param path The report's file. It must end in .html, and its directory must be writable.
 * @param protected_paths Inputs and other outputs, which `path` must not replace. They need not
 *        exist.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_BAD_ARGUMENT, DECREST_IO or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_report_check(const char *path, decrest_strings protected_paths,
                                                decrest_error *err);

/* The content of a page. Each string is UTF-8 and is escaped, so none can inject markup. */
typedef struct {
    const char *command; /* such as "split"; selects the charts and tables */
    const char *subject; /* for the title, such as the model's path */
    const char *verdict; /* the summary at the top, which is readable without JavaScript */
    const char *json;    /* the command's JSON result, with the series for the charts */
} decrest_report;

/**
 * @brief Write a page from content that the caller assembled.
 * @param path The file to create or replace, atomically.
 * @param report The content. No field may be NULL.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_IO or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_report_write(const char *path, const decrest_report *report,
                                                decrest_error *err);

#endif
