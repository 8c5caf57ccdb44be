#include "split/options.h"

#include "base/options.h"
#include "split/goal.h"

enum { MAX_ROUNDS = 100, MAX_COMPILES = 1000 };

const char *const *decrest_barrier_form_names(void)
{
    static const char *const names[] = {"fence", "qdq", NULL};
    return names;
}

decrest_split_options decrest_split_defaults(void)
{
    return (decrest_split_options){.gamma = 2,
                                   .latency_budget = 0.04,
                                   .pause_s = NAN,
                                   .measure = {.rounds = 8, .time_limit_s = 600}};
}

static decrest_status check_measure_options(const decrest_split_options *options,
                                            decrest_error *err)
{
    const decrest_measure_options *measure = &options->measure;
    DC_REQUIRE(!options->trace_path && !options->trace.layers_path &&
                   !options->trace.capture.marks_path,
               "%s records its own captures; omit %s, %s and %s", DC_OPTION(command),
               DC_OPTION(trace_path), DC_OPTION(layers_path), DC_OPTION(marks_path));
    DC_REQUIRE(options->form != DECREST_QDQ,
               "%s requires bit-identical outputs, which qdq barriers do not give; set %s to fence",
               DC_OPTION(command), DC_OPTION(form));
    DC_REQUIRE_RANGE(DC_OPTION(rounds), measure->rounds, 1, MAX_ROUNDS, "");
    DC_REQUIRE(measure->time_limit_s > 0, "%s is %g s; expected a time above 0",
               DC_OPTION(measure.time_limit_s), measure->time_limit_s);
    return DECREST_OK;
}

static decrest_status check_ranges(const decrest_split_options *options, decrest_error *err)
{
    DC_REQUIRE((unsigned)options->strategy <= DECREST_RANDOM,
               "%s is %d; expected spread, papr, equal or random", DC_OPTION(strategy),
               (int)options->strategy);
    DC_REQUIRE((unsigned)options->form <= DECREST_QDQ, "%s is %d; expected fence or qdq",
               DC_OPTION(form), (int)options->form);
    if (options->max_barriers)
        DC_REQUIRE_RANGE(DC_OPTION(max_barriers), options->max_barriers, 1, DC_MAX_BARRIERS, "");
    DC_REQUIRE(options->at.count <= DC_MAX_BARRIERS, "%s has %zu names; expected at most %d",
               DC_OPTION(at), options->at.count, DC_MAX_BARRIERS);
    if (options->max_compiles)
        DC_REQUIRE_RANGE(DC_OPTION(max_compiles), options->max_compiles, 1, MAX_COMPILES, "");
    DC_REQUIRE_RANGE(DC_OPTION(gamma), options->gamma, 1, INFINITY, "");
    DC_REQUIRE_RANGE(DC_OPTION(latency_budget), 100 * options->latency_budget, 0, INFINITY, "%");
    DC_REQUIRE_RANGE(DC_OPTION(max_latency_s), 1e3 * options->max_latency_s, 0, INFINITY, "ms");
    if (!isnan(options->pause_s))
        DC_REQUIRE_RANGE(DC_OPTION(pause_s), 1e3 * options->pause_s, 0, 1e3 * DC_MAX_PAUSE_S, "ms");
    DC_REQUIRE_RANGE(DC_OPTION(peak_a), options->measure.peak_a, 0, INFINITY, "A");
    return DECREST_OK;
}

decrest_status dc_split_options_check(const decrest_split_options *options, decrest_error *err)
{
    DC_TRY(check_ranges(options, err));
    DC_REQUIRE(!(options->max_latency_s > 0 && options->force),
               "%s disables every latency limit; omit it or %s", DC_OPTION(force),
               DC_OPTION(max_latency_s));
    if (options->measure.command)
        DC_TRY(check_measure_options(options, err));
    DC_REQUIRE(!options->trace.layers_path || options->trace_path,
               "%s requires the capture that the timings belong to; set %s", DC_OPTION(layers_path),
               DC_OPTION(trace_path));
    DC_REQUIRE(options->form != DECREST_QDQ || options->verify.inputs.count || options->at.count,
               "%s is qdq, which needs real samples to calibrate its ranges; set %s",
               DC_OPTION(form), DC_OPTION(inputs));
    return DECREST_OK;
}
