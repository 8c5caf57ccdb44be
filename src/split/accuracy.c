#include "split/accuracy.h"

#include "base/options.h"
#include "onnx/editor.h"
#include "ort/evaluate.h"

#include <math.h>

static void extend_range(dc_barrier_spec *spec, const dc_ort_value *value)
{
    for (size_t i = 0, count = dc_type_count_elements(&value->type); i < count; i++) {
        float number = (float)dc_element_load(value->type.element, value->data, i);
        if (isfinite(number)) {
            spec->low = fminf(spec->low, number);
            spec->high = fmaxf(spec->high, number);
        }
    }
}

decrest_status dc_ranges_calibrate(dc_pool *pool, const dc_baseline *baseline,
                                   const dc_samples *samples, dc_barrier_spec *specs, size_t count,
                                   decrest_error *err)
{
    const char **names;
    DC_CHECK_ALLOC((pool = dc_pool_new(pool)) && (names = DC_NEW(pool, const char *, count)));
    dc_model_editor editor = dc_editor_create(pool, baseline->model);
    for (size_t i = 0; i < count; i++) {
        const dc_tensor *tensor = &baseline->model->tensors.items[specs[i].tensor];
        DC_CHECK_ALLOC(names[i] = dc_str_copy(pool, tensor->name));
        if (!tensor->is_output)
            dc_editor_add_output(&editor, tensor->name);
        specs[i].low = specs[i].high = 0;
    }
    const dc_model *instrumented_model;
    dc_evaluator evaluator;
    dc_report_progress(baseline->observer, "calibrating ranges on %zu samples", samples->count);
    DC_TRY(dc_editor_build_model(&editor, &instrumented_model, err));
    DC_TRY(dc_evaluator_open_cpu(pool, instrumented_model, samples, baseline->observer, &evaluator,
                                 err));
    evaluator.outputs = (decrest_strings){names, count};
    for (size_t sample_index = 0; sample_index < samples->count; sample_index++) {
        dc_pool *scratch_pool;
        dc_ort_value **values;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_evaluator_run_sample(scratch_pool, &evaluator, sample_index, &values, err));
        for (size_t i = 0; i < count; i++)
            extend_range(&specs[i], values[i]);
        dc_pool_free(scratch_pool);
    }
    dc_pool_free(pool);
    return DECREST_OK;
}

/* Sums over rows of class scores. A row spans the first output's last axis that is longer than
 * 1. */
typedef struct {
    double row_count, agreement_count, top1_count, top5_count;
    double max_error, squared_error_sum, squared_reference_sum;
} accuracy_sums;

static size_t count_classes(const dc_type *type)
{
    uint32_t rank = type->rank;
    while (rank && type->dims[rank - 1] == 1)
        rank--;
    return rank ? (size_t)type->dims[rank - 1] : 1;
}

static double get_score(const dc_ort_value *scores, size_t index)
{
    return dc_element_load(scores->type.element, scores->data, index);
}

/* The number of classes that rank above `class_index`, or SIZE_MAX if its score is NaN. Ties go to
 * the lower index, as in argmax. */
static size_t compute_rank(const dc_ort_value *scores, size_t row_offset, size_t class_count,
                           size_t class_index)
{
    double class_score = get_score(scores, row_offset + class_index);
    size_t rank = 0;
    for (size_t c = 0; c < class_count; c++)
        rank += c < class_index ? get_score(scores, row_offset + c) >= class_score
                                : get_score(scores, row_offset + c) > class_score;
    return isnan(class_score) ? SIZE_MAX : rank;
}

static void add_row(accuracy_sums *sums, const dc_ort_value *reference, const dc_ort_value *scores,
                    size_t row_offset, size_t class_count)
{
    size_t argmax = 0;
    for (size_t c = 0; c < class_count; c++) {
        double expected = get_score(reference, row_offset + c),
               error = get_score(scores, row_offset + c) - expected;
        if (expected > get_score(reference, row_offset + argmax))
            argmax = c;
        if (!isfinite(expected))
            continue;
        sums->max_error = isnan(error) ? INFINITY : fmax(sums->max_error, fabs(error));
        sums->squared_error_sum += error * error;
        sums->squared_reference_sum += expected * expected;
    }
    sums->row_count++;
    sums->agreement_count += compute_rank(scores, row_offset, class_count, argmax) == 0;
}

static decrest_status add_sample(accuracy_sums *sums, const dc_ort_value *reference,
                                 const dc_ort_value *scores, const dc_npy_array *labels,
                                 size_t sample_count, decrest_error *err)
{
    size_t class_count = count_classes(&reference->type),
           element_count = dc_type_count_elements(&reference->type);
    for (size_t row_offset = 0; row_offset < element_count; row_offset += class_count) {
        size_t row_index = (size_t)sums->row_count;
        add_row(sums, reference, scores, row_offset, class_count);
        if (!labels->data)
            continue;
        if (dc_type_count_elements(&labels->type) != element_count / class_count * sample_count)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: the file has %zu labels; expected %zu, one for each row of scores "
                           "that the model outputs",
                           labels->path, (size_t)dc_type_count_elements(&labels->type),
                           element_count / class_count * sample_count);
        double label = dc_element_load(labels->type.element, labels->data, row_index);
        if (!(label >= 0 && label < (double)class_count) || label != floor(label))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: label %zu is %g; expected an integer from 0 to %zu", labels->path,
                           row_index, label, class_count - 1);
        size_t rank = compute_rank(scores, row_offset, class_count, (size_t)label);
        sums->top1_count += rank < 1;
        sums->top5_count += rank < 5;
    }
    return DECREST_OK;
}

static decrest_status run_samples(dc_pool *pool, const dc_evaluator *evaluators, size_t model_count,
                                  const dc_npy_array *labels, accuracy_sums *sums,
                                  decrest_error *err)
{
    size_t sample_count = evaluators->samples->count;
    for (size_t sample_index = 0; sample_index < sample_count; sample_index++) {
        dc_pool *scratch_pool;
        dc_ort_value **values, *reference = NULL;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        for (size_t m = 0; m < model_count; m++) {
            DC_TRY(
                dc_evaluator_run_sample(scratch_pool, &evaluators[m], sample_index, &values, err));
            reference = reference ? reference : *values;
            if (!(*values)->data || dc_type_count_elements(&(*values)->type) !=
                                        dc_type_count_elements(&reference->type))
                return dc_fail(err, DECREST_BAD_INPUT,
                               "%s: the first output is not a numeric tensor of fixed size, so "
                               "accuracy cannot be measured; set %s to fence",
                               evaluators->session->path, DC_OPTION(form));
            DC_TRY(add_sample(&sums[m], reference, *values, labels, sample_count, err));
        }
        dc_pool_free(scratch_pool);
    }
    return DECREST_OK;
}

decrest_status dc_accuracy_measure(dc_pool *pool, const dc_baseline *baseline,
                                   const dc_samples *samples, const dc_npy_array *labels,
                                   const dc_model *const *models, decrest_accuracy *rows,
                                   size_t count, decrest_error *err)
{
    dc_evaluator *evaluators;
    accuracy_sums *sums;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(evaluators = DC_NEW(pool, dc_evaluator, count));
    DC_CHECK_ALLOC(sums = DC_NEW(pool, accuracy_sums, count));
    dc_report_progress(baseline->observer, "measuring accuracy on %zu samples", samples->count);
    for (size_t m = 0; m < count; m++)
        DC_TRY(dc_evaluator_open_cpu(pool, models[m], samples, baseline->observer, &evaluators[m],
                                     err));
    DC_TRY(run_samples(pool, evaluators, count, labels, sums, err));
    for (size_t m = 0; m < count; m++) {
        const accuracy_sums *sum = &sums[m];
        rows[m].max_error = sum->max_error;
        rows[m].relative_error = sum->squared_error_sum != 0
                                     ? sqrt(sum->squared_error_sum / sum->squared_reference_sum)
                                     : 0;
        rows[m].top1_agreement = sum->agreement_count / sum->row_count;
        rows[m].top1 = labels->data ? sum->top1_count / sum->row_count : NAN;
        rows[m].top5 = labels->data ? sum->top5_count / sum->row_count : NAN;
    }
    dc_pool_free(pool);
    return DECREST_OK;
}
