/* The governor's thermal model: online identification from temperature readings, and forecasts.
 * The headroom is the factor by which the power may be scaled without reaching the trip point. */
#include "support.h"

#include "governor/thermal_model.h"

static const double AMBIENT_C = 30, TRIP_C = 70, HORIZON_S = 40;

/* An NPU on a heat sink, as two first-order lags whose parameters the model has to identify. */
typedef struct {
    double power_w; /* at a duty cycle of 1 */
    double die_c_per_w, die_time_constant_s, sink_c_per_w, sink_time_constant_s;
    double die_rise_c, sink_rise_c;
} thermal_plant;

/* Advances `plant` by one second, and returns its temperature. dc_update_average() is a first-order
 * lag. */
static double step_plant(thermal_plant *plant, double duty_cycle)
{
    double power_w = duty_cycle * plant->power_w;
    plant->die_rise_c = dc_update_average(plant->die_rise_c, power_w * plant->die_c_per_w, 1,
                                          plant->die_time_constant_s);
    plant->sink_rise_c = dc_update_average(plant->sink_rise_c, power_w * plant->sink_c_per_w, 1,
                                           plant->sink_time_constant_s);
    return AMBIENT_C + plant->die_rise_c + plant->sink_rise_c;
}

static thermal_plant generate_plant(fixture *f)
{
    thermal_plant plant = {.power_w = f->seed % 4 ? 4 : 200};
    plant.die_c_per_w = (15 + 25 * dc_random_uniform(&f->random)) / plant.power_w;
    plant.die_time_constant_s = 3 + 15 * dc_random_uniform(&f->random);
    plant.sink_c_per_w = (30 + 20 * dc_random_uniform(&f->random)) / plant.power_w;
    plant.sink_time_constant_s = 100 + 500 * dc_random_uniform(&f->random);
    return plant;
}

/* Passes `temperature_c` to `model`, with uniform noise of up to 0.5 C. */
static void update_model(fixture *f, dc_thermal_model *model, const thermal_plant *plant,
                         double duty_cycle, double temperature_c, double elapsed_s)
{
    decrest_conditions conditions = decrest_conditions_unknown();
    conditions.units[DECREST_NPU].temperature_c =
        temperature_c + dc_random_uniform(&f->random) - 0.5;
    conditions.units[DECREST_NPU].trip_c = TRIP_C;
    const dc_usage usage = {
        .history = {{.elapsed_s = elapsed_s, .power_utilization[DECREST_NPU] = duty_cycle}}};
    dc_thermal_model_observe(model, &conditions, &usage,
                             &(dc_power_model){.active_w = {1, 1, plant->power_w}});
}

static void test_converged_model_predicts_different_load(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        thermal_plant plant = generate_plant(f);
        dc_thermal_model model;
        dc_thermal_model_init(&model);
        update_model(f, &model, &plant, 0, AMBIENT_C, 0);
        for (int time_s = 0; time_s < 240; time_s++)
            update_model(f, &model, &plant, 0.5, step_plant(&plant, 0.5), 1);
        bool is_converged = dc_thermal_zone_is_converged(&model.zones[DECREST_NPU]);
        assert_true(is_converged);

        dc_thermal_forecast forecast =
            dc_thermal_model_compute_forecast(&model, DECREST_NPU, HORIZON_S);
        double temperature_c = NAN;
        for (int time_s = 0; time_s < HORIZON_S; time_s++)
            temperature_c = step_plant(&plant, 1);
        assert_near(forecast.idle_c + forecast.c_per_w[DECREST_NPU] * plant.power_w, temperature_c,
                    1.5);

        /* A large prediction error resets the convergence. */
        update_model(f, &model, &plant, 0.5, temperature_c + 20, 1);
        is_converged = dc_thermal_zone_is_converged(&model.zones[DECREST_NPU]);
        assert_false(is_converged);
    }
}

static void test_forecast_pacing_settles_just_below_trip_point(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        thermal_plant plant = generate_plant(f);
        dc_thermal_model model;
        dc_thermal_model_init(&model);
        update_model(f, &model, &plant, 0, AMBIENT_C, 0);
        double temperature_c = AMBIENT_C; /* reaches the model one step late */
        for (int time_s = 0; time_s < 1800; time_s++) {
            dc_thermal_forecast forecast =
                dc_thermal_model_compute_forecast(&model, DECREST_NPU, HORIZON_S);
            double headroom =
                dc_thermal_forecast_compute_headroom(&forecast, (double[]){0, 0, plant.power_w});
            double duty_cycle = fmin(headroom, 1);
            update_model(f, &model, &plant, duty_cycle, temperature_c, 1);
            temperature_c = step_plant(&plant, duty_cycle);
            assert_less_than(temperature_c, TRIP_C);
        }
        assert_greater_than(temperature_c, TRIP_C - 4);
    }
}

static void test_headroom_is_infinite_without_sensor(void **state)
{
    fixture *f = *state;
    thermal_plant plant = generate_plant(f);
    dc_thermal_model model;
    dc_thermal_model_init(&model);
    for (int time_s = 0; time_s < 100; time_s++)
        update_model(f, &model, &plant, 1, NAN, 1);
    for (size_t zone = 0; zone < DC_ZONE_COUNT; zone++) {
        dc_thermal_forecast forecast = dc_thermal_model_compute_forecast(&model, zone, HORIZON_S);
        assert_at_least(dc_thermal_forecast_compute_headroom(&forecast, (double[]){9, 9, 9}),
                        INFINITY);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_converged_model_predicts_different_load),
        TEST(test_forecast_pacing_settles_just_below_trip_point),
        TEST(test_headroom_is_infinite_without_sensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
