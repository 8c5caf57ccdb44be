/* Analyses a waveform that the input describes as runs of levels and repetitions, which reaches the
 * segmentation far more often than mutated samples do. */
#include "analysis.h"

#include "base/random.h"

#include <stdio.h>

enum { MAX_SAMPLE_COUNT = 6000, HEADER_SIZE = 4 };

/* Each pair of bytes is a level and its length or, if the first is above 223, the number of
 * repetitions and the length of the samples before it. The level 223 is a gap. */
static size_t expand_waveform(dc_str program, float *samples)
{
    size_t count = 0;
    for (size_t i = 0; i + 1 < program.size; i += 2) {
        size_t code = (uint8_t)program.data[i], length = 1 + (size_t)(uint8_t)program.data[i + 1];
        bool is_repetition = code > 223 && length <= count;
        size_t end = count + (is_repetition ? (code - 223) * length : length / 4 + 1);
        for (; count < end && count < MAX_SAMPLE_COUNT; count++)
            samples[count] = is_repetition ? samples[count - length]
                             : code == 223 ? NAN
                                           : (float)code;
    }
    return count;
}

/* The header has the noise, the offset, the options and the marker's period. */
static void write_capture(const uint8_t *header, const float *samples, size_t count,
                          const char *path)
{
    FILE *stream = fopen(path, "w");
    FUZZ_CHECK(stream);
    dc_random random = {0};
    fputs("current (mA),pin\n", stream);
    for (size_t i = 0; i < count; i++) {
        double value =
            (double)samples[i] - header[1] + header[0] / 16.0 * dc_random_uniform(&random);
        bool is_high = header[3] < 128 ? samples[i] > (float)header[3] : i / (header[3] - 120u) % 2;
        fprintf(stream, "%.1f,%d\n", value, header[3] > 0 && is_high);
    }
    FUZZ_CHECK(fclose(stream) == 0);
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    static const decrest_trace_options option_sets[8] = {{.period_s = 0.005},
                                                         {.has_idle = true, .idle = 0.02},
                                                         {.population = 2},
                                                         {.window_s = 1e-3}};
    static float samples[MAX_SAMPLE_COUNT];
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    dc_str bytes = file->bytes;
    if (bytes.size < HEADER_SIZE)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: no header", path);
    const uint8_t *header = (const uint8_t *)bytes.data;
    size_t count =
        expand_waveform((dc_str){bytes.data + HEADER_SIZE, bytes.size - HEADER_SIZE}, samples);
    write_capture(header, samples, count, "waveform.csv");
    decrest_trace_options options = option_sets[header[2] % DC_ARRAY_SIZE(option_sets)];
    options.capture.rate_hz = 1e4;
    options.capture.marker = header[3] ? "pin" : NULL;
    return analyse_capture(pool, "waveform.csv", &options, NULL, err);
}
