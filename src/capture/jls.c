/* Reads JLS v2, the recording format of Joulescope power analysers: selects the current or power
 * signal, the voltage and the digital inputs (pins), and reads their samples. A sample ID is a
 * sample's sequence number in its signal. */
#include "capture/formats.h"

#include "base/number.h"
#include "base/options.h"
#include "base/simd.h"
#include "capture/jls_index.h"
#include "capture/ordered_thread_pool.h"

#include <math.h>

static bool has_signature(dc_str head)
{
    return dc_str_has_prefix(head, "jlsfmt\r\n \n \x1a  \xb2\x1c");
}

static dc_physical_unit parse_signal_unit(const dc_jls_signal *signal)
{
    return dc_parse_unit(dc_str_from_cstr(signal->unit));
}

static bool is_analog(const dc_jls_signal *signal)
{
    return signal->name && (signal->data_type == DC_JLS_F32 || signal->data_type == DC_JLS_F64);
}

static bool is_pin(const dc_jls_signal *signal)
{
    return signal->name && signal->data_type == DC_JLS_U1;
}

typedef struct {
    bool (*has_type)(const dc_jls_signal *signal);
    const char *name;     /* a signal's name or decimal ID, or NULL to match by `quantity` */
    dc_quantity quantity; /* DC_NO_UNIT matches any */
    const dc_jls_signal *same_source_as; /* restricts the query to one instrument; may be NULL */
} signal_query;

static bool is_match(const dc_jls_index *index, size_t signal_id, signal_query query)
{
    const dc_jls_signal *signal = &index->signals[signal_id];
    if (!query.has_type(signal) ||
        (query.same_source_as && signal->source_id != query.same_source_as->source_id))
        return false;
    if (!query.name)
        return !query.quantity || parse_signal_unit(signal).quantity == query.quantity;
    dc_str name = dc_str_from_cstr(query.name), remaining = name;
    uint64_t requested_id;
    if (dc_consume_uint(&remaining, &requested_id) && remaining.size == 0)
        return requested_id == signal_id;
    return dc_name_equal(dc_str_from_cstr(signal->name), name);
}

/* Returns the number of matching signals. Sets *first_match if there is one. */
static size_t find_signals(const dc_jls_index *index, signal_query query,
                           const dc_jls_signal **first_match)
{
    size_t count = 0;
    for (size_t id = 1; id < DC_JLS_MAX_SIGNALS; id++)
        if (is_match(index, id, query)) {
            if (count == 0)
                *first_match = &index->signals[id];
            count++;
        }
    return count;
}

/* Fails unless exactly one signal matches. The error lists the valid values of `option_name`. */
static decrest_status find_unique_signal(const dc_jls_index *index, signal_query query,
                                         const char *option_name, const dc_jls_signal **signal,
                                         decrest_error *err)
{
    const dc_capture_reader *reader = index->reader;
    size_t count = find_signals(index, query, signal);
    if (count == 1)
        return DECREST_OK;
    signal_query any_name = {.has_type = query.has_type, .same_source_as = query.same_source_as};
    const char *signal_list = "";
    for (size_t id = 1; id < DC_JLS_MAX_SIGNALS; id++)
        if (is_match(index, id, any_name))
            DC_CHECK_ALLOC(signal_list =
                               dc_format(reader->scratch_pool, "%s%s%zu \"%.40s\"", signal_list,
                                         *signal_list ? ", " : "", id, index->signals[id].name));
    if (!*signal_list)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the file has no signal of the type that %s requires; record it again",
                       reader->path, option_name);
    const char *cause = count ? "several signals match" : "no signal matches";
    if (query.name)
        DC_CHECK_ALLOC(cause = dc_format(reader->scratch_pool, "%s \"%.60s\"", cause, query.name));
    return dc_fail(err, DECREST_BAD_INPUT, "%s: %s; set %s to one of %s", reader->path, cause,
                   option_name, signal_list);
}

static decrest_status select_signal(const dc_jls_index *index, const dc_jls_signal **signal,
                                    decrest_error *err)
{
    signal_query query = {
        .has_type = is_analog, .name = index->reader->options->column, .quantity = DC_AMPERES};
    if (!find_signals(index, query, signal))
        query.quantity = DC_WATTS;
    if (!find_signals(index, query, signal))
        query.quantity = DC_NO_UNIT;
    DC_TRY(find_unique_signal(index, query, DC_OPTION(column), signal, err));
    if ((*signal)->sample_chunks.count == 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: signal \"%s\" (%u Hz) has 0 samples and %zu annotations; %s",
                       index->reader->path, (*signal)->name, (*signal)->sample_rate_hz,
                       (*signal)->annotation_count,
                       (*signal)->annotation_count ? "open the recording that they annotate"
                                                   : "copy or record the file again");
    return DECREST_OK;
}

/* Sets *voltage to NULL if none was requested, and the instrument has no unique voltage. */
static decrest_status select_voltage(const dc_jls_index *index, const dc_jls_signal *signal,
                                     const dc_jls_signal **voltage, decrest_error *err)
{
    signal_query query = {
        .has_type = is_analog,
        .name = index->reader->options->voltage_column,
        .quantity = DC_VOLTS,
        .same_source_as = signal,
    };
    if (query.name)
        return find_unique_signal(index, query, DC_OPTION(voltage_column), voltage, err);
    if (find_signals(index, query, voltage) != 1 || *voltage == signal)
        *voltage = NULL;
    return DECREST_OK;
}

/* Returns the times of `count` samples of `signal`, starting at `sample_id`, relative to the first
 * sample of `reference_signal`. */
static dc_sample_block make_sample_block(const dc_jls_signal *signal,
                                         const dc_jls_signal *reference_signal, int64_t sample_id,
                                         size_t count)
{
    int64_t origin_id = reference_signal->sample_chunks.items[0].first_sample_id;
    return (dc_sample_block){
        .first_index =
            (double)((long double)sample_id - (long double)origin_id * signal->sample_rate_hz /
                                                  reference_signal->sample_rate_hz),
        .period_s = 1.0 / signal->sample_rate_hz,
        .count = count,
    };
}

static double get_sample_time(const dc_jls_signal *signal, const dc_jls_signal *reference_signal,
                              int64_t sample_id)
{
    dc_sample_block block = make_sample_block(signal, reference_signal, sample_id, 1);
    return dc_sample_block_get_time(&block, 0);
}

static bool overlaps_range(const decrest_capture_options *options, const dc_sample_block *block)
{
    return dc_sample_block_get_time(block, block->count) >= options->from_s &&
           (options->to_s == 0 || dc_sample_block_get_time(block, 0) < options->to_s);
}

/* A job reads several chunks, because passing a job between threads costs as much as reading one
 * chunk. */
enum { MAX_CHUNKS_PER_JOB = 16, MAX_PREFETCHED_CHUNK_BYTES = 2 << 20 };

typedef struct {
    const dc_random_access_file *file;
    dc_jls_chunk_list chunks;
    size_t max_stored_size, chunks_per_job;
} chunk_prefetcher;

static void *allocate_payloads(dc_pool *pool, const void *context)
{
    const chunk_prefetcher *prefetcher = context;
    size_t count = prefetcher->chunks_per_job;
    dc_jls_payload *payloads = DC_NEW(pool, dc_jls_payload, count);
    char *buffer = DC_NEW(pool, char, count * prefetcher->max_stored_size);
    if (!payloads || !buffer)
        return NULL;
    for (size_t i = 0; i < count; i++)
        payloads[i].buffer = buffer + i * prefetcher->max_stored_size;
    return payloads;
}

static decrest_status read_payloads(const void *context, uint64_t job_index, void *result,
                                    decrest_error *err)
{
    const chunk_prefetcher *prefetcher = context;
    dc_jls_payload *payloads = result;
    size_t first_index = job_index * prefetcher->chunks_per_job;
    for (size_t i = 0; i < prefetcher->chunks_per_job && first_index + i < prefetcher->chunks.count;
         i++)
        DC_TRY(dc_jls_read_payload(prefetcher->file, &prefetcher->chunks.items[first_index + i],
                                   &payloads[i], err));
    return DECREST_OK;
}

/* One extra thread suffices: reading and verifying chunks takes about as long as resampling. */
static decrest_status start_prefetcher(dc_pool *pool, dc_capture_tuning tuning,
                                       chunk_prefetcher *prefetcher,
                                       dc_ordered_thread_pool **thread_pool, decrest_error *err)
{
    size_t count = tuning.block_bytes / (prefetcher->max_stored_size + 1);
    count = count < 1 ? 1 : count < MAX_CHUNKS_PER_JOB ? count : MAX_CHUNKS_PER_JOB;
    prefetcher->chunks_per_job = count;
    bool has_worker =
        tuning.thread_count > 1 && prefetcher->max_stored_size <= MAX_PREFETCHED_CHUNK_BYTES;
    dc_ordered_jobs jobs = {
        .job_count = (prefetcher->chunks.count + count - 1) / count,
        .thread_count = has_worker ? 2 : 1,
        .context = prefetcher,
        .allocate_result = allocate_payloads,
        .run_job = read_payloads,
    };
    return dc_ordered_thread_pool_start(pool, jobs, thread_pool, err);
}

static decrest_status read_analog_signal(dc_jls_index *index, const dc_jls_signal *signal,
                                         const dc_jls_signal *reference_signal, dc_channel channel,
                                         decrest_error *err)
{
    dc_capture_reader *reader = index->reader;
    dc_pool *pool;
    chunk_prefetcher *prefetcher;
    DC_CHECK_ALLOC(pool = dc_pool_new(reader->scratch_pool));
    DC_CHECK_ALLOC(prefetcher = DC_NEW(pool, chunk_prefetcher, 1));
    prefetcher->file = reader->file;
    reader->capture->resampler->channels[channel].timing =
        dc_make_uniform_timing(1.0 / signal->sample_rate_hz);
    for (size_t i = 0; i < signal->sample_chunks.count; i++) {
        dc_jls_chunk chunk = signal->sample_chunks.items[i];
        dc_sample_block block =
            make_sample_block(signal, reference_signal, chunk.first_sample_id, chunk.entry_count);
        size_t stored_size = dc_jls_get_stored_size(chunk.payload_size);
        if (stored_size > prefetcher->max_stored_size)
            prefetcher->max_stored_size = stored_size;
        if (overlaps_range(reader->options, &block))
            DC_CHECK_ALLOC(DC_PUSH(pool, prefetcher->chunks, chunk));
    }

    size_t value_size = signal->data_type == DC_JLS_F32 ? sizeof(float) : sizeof(double);
    dc_ordered_thread_pool *thread_pool;
    void *payloads = NULL;
    DC_TRY(start_prefetcher(pool, reader->tuning, prefetcher, &thread_pool, err));
    for (size_t i = 0; i < prefetcher->chunks.count; i++) {
        const dc_jls_chunk *chunk = &prefetcher->chunks.items[i];
        dc_sample_block block =
            make_sample_block(signal, reference_signal, chunk->first_sample_id, chunk->entry_count);
        size_t payload_index = i % prefetcher->chunks_per_job;
        DC_TRY(dc_check_cancelled(reader->observer, err));
        if (payload_index == 0)
            DC_TRY(dc_ordered_thread_pool_wait_next(thread_pool, &payloads, err));
        const char *entries = ((const dc_jls_payload *)payloads)[payload_index].entries;
        if (entries && chunk->bits_per_entry == value_size * 8)
            DC_TRY(dc_capture_reader_add_binary_samples(reader, channel, block, entries, value_size,
                                                        err));
        else
            index->corrupt_chunk_count++;
    }
    dc_pool_free(pool);
    return DECREST_OK;
}

typedef struct {
    dc_jls_index *index;
    const dc_jls_signal *signal, *reference_signal;
    unsigned pin_mask;
    size_t summary_index; /* the first summary chunk that may still be needed */
} pin_decoder;

/* Adds `count` equal samples. Only the first one at or after options->from_s can be an edge. */
static decrest_status add_constant_level(const pin_decoder *decoder, int64_t sample_id,
                                         size_t count, bool is_high, decrest_error *err)
{
    dc_capture_reader *reader = decoder->index->reader;
    dc_sample_block block =
        make_sample_block(decoder->signal, decoder->reference_signal, sample_id, 1);
    double skipped_count =
        fmax(0, ceil(reader->options->from_s / block.period_s - block.first_index));
    block.first_index += skipped_count;
    block.count = skipped_count < (double)count ? 1 : 0;
    uint8_t levels = is_high ? UINT8_MAX : 0;
    return dc_capture_reader_add_pin_levels(reader, block, &levels, decoder->pin_mask, err);
}

static bool get_bit(const char *bits, size_t bit_index)
{
    return bits[bit_index / 8] >> bit_index % 8 & 1;
}

/* Returns the index of the first bit after `first_index` that differs from it, or `count`. */
static size_t find_next_edge(const char *bits, size_t first_index, size_t count)
{
    bool is_high = get_bit(bits, first_index);
    size_t i = first_index;
    while (i < count && get_bit(bits, i) == is_high) {
        bool is_constant_word =
            i % 8 == 0 && count - i >= 64 &&
            dc_load_little_endian(bits + i / 8, 8) == (is_high ? UINT64_MAX : 0);
        i += is_constant_word ? 64 : 1;
    }
    return i;
}

static decrest_status read_pin_chunk(const pin_decoder *decoder, const dc_jls_chunk *chunk,
                                     decrest_error *err)
{
    const char *bits = NULL;
    if (chunk->bits_per_entry == 1)
        DC_TRY(dc_jls_index_read_entries(decoder->index, chunk, &bits, err));
    for (size_t i = 0, edge_index; bits && i < chunk->entry_count; i = edge_index) {
        edge_index = find_next_edge(bits, i, chunk->entry_count);
        DC_TRY(add_constant_level(decoder, chunk->first_sample_id + (int64_t)i, edge_index - i,
                                  get_bit(bits, i), err));
    }
    return DECREST_OK;
}

/* JLS writers omit a chunk in which a pin is constant. This recovers the levels from `begin_id` to
 * `end_id` from the summaries, the stored statistics of each group of samples. Where those are
 * missing too, the previous level holds. */
static decrest_status read_pin_summaries(pin_decoder *decoder, int64_t begin_id, int64_t end_id,
                                         decrest_error *err)
{
    enum { SUMMARY_BYTES = 4 * sizeof(float) }; /* mean, standard deviation, minimum, maximum */
    const dc_jls_chunk_list *chunks = &decoder->signal->summary_chunks;
    const int64_t samples_per_summary = decoder->signal->samples_per_summary;
    for (; begin_id < end_id && decoder->summary_index < chunks->count; decoder->summary_index++) {
        const dc_jls_chunk *chunk = &chunks->items[decoder->summary_index];
        bool is_supported = chunk->bits_per_entry == SUMMARY_BYTES * 8;
        int64_t chunk_end_id =
            chunk->first_sample_id + (is_supported ? chunk->entry_count * samples_per_summary : 0);
        const char *entries = NULL;
        if (is_supported && chunk->first_sample_id < end_id && chunk_end_id > begin_id)
            DC_TRY(dc_jls_index_read_entries(decoder->index, chunk, &entries, err));
        for (size_t i = 0; entries && i < chunk->entry_count; i++) {
            int64_t sample_id = chunk->first_sample_id + (int64_t)i * samples_per_summary;
            float mean;
            memcpy(&mean, entries + i * SUMMARY_BYTES, sizeof mean);
            if (sample_id >= begin_id && sample_id < end_id)
                DC_TRY(add_constant_level(decoder, sample_id, (size_t)samples_per_summary,
                                          mean >= 0.5f, err));
        }
        if (chunk_end_id > end_id)
            break;
    }
    return DECREST_OK;
}

static decrest_status read_pin(dc_jls_index *index, const dc_jls_signal *signal,
                               const dc_jls_signal *reference_signal, decrest_error *err)
{
    dc_capture_reader *reader = index->reader;
    pin_decoder decoder = {.index = index,
                           .signal = signal,
                           .reference_signal = reference_signal,
                           .pin_mask = 1u << reader->pin_count};
    reader->pins[reader->pin_count++].name = signal->name;
    int64_t next_id = INT64_MIN;
    for (size_t i = 0; i < signal->sample_chunks.count; i++) {
        const dc_jls_chunk *chunk = &signal->sample_chunks.items[i];
        DC_TRY(read_pin_summaries(&decoder, next_id, chunk->first_sample_id, err));
        DC_TRY(read_pin_chunk(&decoder, chunk, err));
        next_id = chunk->first_sample_id + chunk->entry_count;
    }
    return read_pin_summaries(&decoder, next_id, INT64_MAX, err);
}

/* Reads the pins of the instrument that recorded `reference_signal`, and its "vertical marker"
 * annotations, which become the marks: the start and end times of inferences. options->marker names
 * the pin that is high during each inference. */
static decrest_status read_pins_and_marks(dc_jls_index *index,
                                          const dc_jls_signal *reference_signal, decrest_error *err)
{
    dc_capture_reader *reader = index->reader;
    signal_query pin_query = {
        .has_type = is_pin, .name = reader->options->marker, .same_source_as = reference_signal};
    const dc_jls_signal *marker;
    if (pin_query.name)
        DC_TRY(find_unique_signal(index, pin_query, DC_OPTION(marker), &marker, err));
    for (size_t id = 1; id < DC_JLS_MAX_SIGNALS; id++) {
        const dc_jls_signal *signal = &index->signals[id];
        if (!signal->name || signal->source_id != reference_signal->source_id)
            continue;
        if (is_match(index, id, pin_query) && reader->pin_count < DC_MAX_PINS)
            DC_TRY(read_pin(index, signal, reference_signal, err));
        for (size_t i = 0; i < signal->vertical_marker_sample_ids.count; i++) {
            double time_s = get_sample_time(signal, reference_signal,
                                            signal->vertical_marker_sample_ids.items[i]);
            DC_CHECK_ALLOC(DC_PUSH(reader->result_pool, reader->capture->marks_s, time_s));
        }
    }
    return DECREST_OK;
}

static decrest_status read_jls(dc_capture_reader *reader, decrest_error *err)
{
    const decrest_capture_options *options = reader->options;
    decrest_capture *raw = &reader->capture->raw;
    dc_jls_index *index;
    const dc_jls_signal *signal = NULL, *voltage = NULL;
    DC_TRY(dc_jls_index_build(reader, &index, err));
    DC_TRY(select_signal(index, &signal, err));
    DC_TRY(select_voltage(index, signal, &voltage, err));

    raw->format = "Joulescope JLS";
    DC_CHECK_ALLOC(raw->column = dc_format(reader->result_pool, "%s", signal->name));
    if (signal->has_utc)
        raw->start_s = signal->utc_s - get_sample_time(signal, signal, signal->utc_sample_id);
    if (options->rate_hz > 0)
        DC_WARN(&reader->warnings, "%s is ignored: the file specifies %u Hz.", DC_OPTION(rate_hz),
                signal->sample_rate_hz);
    dc_physical_unit unit = parse_signal_unit(signal);
    DC_TRY(dc_capture_reader_override_unit(reader, DC_OPTION(unit), options->unit, &unit, err));
    DC_TRY(dc_capture_reader_begin(reader, unit, voltage ? parse_signal_unit(voltage).scale : 0,
                                   dc_make_uniform_timing(1.0 / signal->sample_rate_hz), err));

    DC_TRY(read_analog_signal(index, signal, signal, DC_CHANNEL_SIGNAL, err));
    if (voltage)
        DC_TRY(read_analog_signal(index, voltage, signal, DC_CHANNEL_VOLTAGE, err));
    DC_TRY(read_pins_and_marks(index, signal, err));
    if (index->corrupt_chunk_count)
        DC_WARN(&reader->warnings, "Skipped corrupt chunks: %zu.", index->corrupt_chunk_count);
    return DECREST_OK;
}

const dc_capture_format dc_jls_format = {has_signature, read_jls};
