#include "capture/jls_index.h"

#include "base/simd.h"

#include <crc32c/crc32c.h>

enum {
    HEADER_BYTES = 32, /* of the file and of each chunk; ends with the CRC of its other bytes */
    CRC_BYTES = 4,
    MAX_PAYLOAD_BYTES = 32 << 20,
    VERTICAL_MARKER = 2, /* an annotation type */
};

/* Byte offsets. */
enum { FILE_MAJOR_VERSION = 27 };
enum { CHUNK_TAG = 16, CHUNK_SIGNAL_ID = 18, CHUNK_LEVEL = 19, CHUNK_PAYLOAD_SIZE = 20 };
enum { PAYLOAD_ENTRY_COUNT = 8, PAYLOAD_ENTRY_BITS = 12, PAYLOAD_ENTRIES = 16 };
enum {
    SIGNAL_KIND = 2, /* 0 for a fixed sample rate */
    SIGNAL_DATA_TYPE = 4,
    SIGNAL_RATE = 8,
    SIGNAL_SAMPLES_PER_SUMMARY = 16,
    SIGNAL_STRINGS = 128,
};

enum {
    TAG_SIGNAL = 0x02,
    TAG_SAMPLES = 0x22,
    TAG_SUMMARY = 0x24,
    TAG_ANNOTATION = 0x32,
    TAG_UTC = 0x3a,
    TAG_END = 0xff,
};

/* JLS timestamps count ticks since 2018-01-01 UTC. */
#define EPOCH_UNIX_TIME_S 1514764800.0
#define TICK_S 0x1p-30

static uint32_t load_u16(const char *bytes)
{
    return (uint32_t)dc_load_little_endian(bytes, 2);
}

static uint32_t load_u32(const char *bytes)
{
    return (uint32_t)dc_load_little_endian(bytes, 4);
}

static int64_t load_i64(const char *bytes)
{
    return (int64_t)dc_load_little_endian(bytes, 8);
}

/* Whether the last four of `stored_size` bytes are the CRC-32C of the first `data_size`. */
static bool has_valid_crc(const char *bytes, size_t data_size, size_t stored_size)
{
    return crc32c_value((const uint8_t *)bytes, data_size) ==
           load_u32(bytes + stored_size - CRC_BYTES);
}

static bool is_valid_header(const char *header)
{
    return has_valid_crc(header, HEADER_BYTES - CRC_BYTES, HEADER_BYTES);
}

size_t dc_jls_get_stored_size(uint32_t payload_size)
{
    return payload_size ? ((size_t)payload_size + CRC_BYTES + 7) / 8 * 8 : 0;
}

decrest_status dc_jls_read_payload(const dc_random_access_file *file, const dc_jls_chunk *chunk,
                                   dc_jls_payload *payload, decrest_error *err)
{
    size_t stored_size = dc_jls_get_stored_size(chunk->payload_size);
    DC_TRY(
        dc_random_access_file_read(file, chunk->payload_offset, stored_size, payload->buffer, err));
    bool is_valid = chunk->payload_size >= PAYLOAD_ENTRIES &&
                    has_valid_crc(payload->buffer, chunk->payload_size, stored_size);
    payload->entries = is_valid ? payload->buffer + PAYLOAD_ENTRIES : NULL;
    return DECREST_OK;
}

decrest_status dc_jls_index_read_entries(dc_jls_index *index, const dc_jls_chunk *chunk,
                                         const char **entries, decrest_error *err)
{
    const dc_capture_reader *reader = index->reader;
    DC_TRY(dc_check_cancelled(reader->observer, err));
    DC_CHECK_ALLOC(DC_RESERVE(reader->scratch_pool, index->payload_buffer,
                              dc_jls_get_stored_size(chunk->payload_size)));
    dc_jls_payload payload = {.buffer = index->payload_buffer.items};
    DC_TRY(dc_jls_read_payload(reader->file, chunk, &payload, err));
    *entries = payload.entries;
    index->corrupt_chunk_count += !payload.entries;
    return DECREST_OK;
}

/* Leaves *signal undefined unless it has a fixed, non-zero sample rate. */
static decrest_status parse_signal_definition(dc_pool *pool, dc_str payload, dc_jls_signal *signal,
                                              decrest_error *err)
{
    if (payload.size <= SIGNAL_STRINGS || payload.data[SIGNAL_KIND] != 0 ||
        load_u32(payload.data + SIGNAL_RATE) == 0)
        return DECREST_OK;
    signal->source_id = load_u16(payload.data);
    signal->data_type = load_u16(payload.data + SIGNAL_DATA_TYPE);
    signal->sample_rate_hz = load_u32(payload.data + SIGNAL_RATE);
    signal->samples_per_summary = load_u32(payload.data + SIGNAL_SAMPLES_PER_SUMMARY);
    dc_str strings = dc_str_skip(payload, SIGNAL_STRINGS);
    DC_CHECK_ALLOC(signal->name = dc_str_copy(pool, dc_str_consume_token(&strings, '\x1f')));
    DC_CHECK_ALLOC(signal->unit = dc_str_copy(pool, dc_str_consume_token(&strings, '\x1f')));
    return DECREST_OK;
}

/* Reads a signal definition, a UTC timestamp or an annotation into *signal. */
static decrest_status read_metadata_chunk(dc_jls_index *index, unsigned tag,
                                          const dc_jls_chunk *chunk, dc_jls_signal *signal,
                                          decrest_error *err)
{
    dc_pool *pool = index->reader->scratch_pool;
    const char *entries;
    DC_TRY(dc_jls_index_read_entries(index, chunk, &entries, err));
    dc_str payload = {index->payload_buffer.items, entries ? chunk->payload_size : 0};
    if (tag == TAG_SIGNAL && !signal->name)
        return parse_signal_definition(pool, payload, signal, err);
    if (payload.size < PAYLOAD_ENTRIES + sizeof(int64_t))
        return DECREST_OK;
    if (tag == TAG_UTC) {
        signal->has_utc = true;
        signal->utc_sample_id = chunk->first_sample_id;
        signal->utc_s = EPOCH_UNIX_TIME_S + (double)load_i64(entries) * TICK_S;
    } else if (tag == TAG_ANNOTATION) {
        signal->annotation_count++;
        if (entries[0] == VERTICAL_MARKER)
            DC_CHECK_ALLOC(
                DC_PUSH(pool, signal->vertical_marker_sample_ids, chunk->first_sample_id));
    }
    return DECREST_OK;
}

/* Appends `chunk` to *chunks, or increments index->corrupt_chunk_count. Its fields are untrusted,
 * because a payload's CRC is normally verified only when its entries are read. */
static decrest_status add_data_chunk(dc_jls_index *index, dc_jls_chunk chunk,
                                     dc_jls_chunk_list *chunks, decrest_error *err)
{
    const dc_jls_chunk *previous_chunk = chunks->count ? &chunks->items[chunks->count - 1] : NULL;
    int64_t id = chunk.first_sample_id;
    bool has_valid_size =
        PAYLOAD_ENTRIES + ((uint64_t)chunk.entry_count * chunk.bits_per_entry + 7) / 8 <=
        chunk.payload_size;
    bool is_contiguous =
        previous_chunk &&
        (uint64_t)id - (uint64_t)previous_chunk->first_sample_id == previous_chunk->entry_count;
    /* Verify these now: the first sample ID is the time origin, and a corrupt later one could make
     * the following chunks appear out of order. */
    if (has_valid_size && !is_contiguous) {
        const char *entries;
        DC_TRY(dc_jls_index_read_entries(index, &chunk, &entries, err));
        if (!entries)
            return DECREST_OK;
    }
    bool has_valid_id =
        id > -(INT64_C(1) << 61) && id < INT64_C(1) << 61 &&
        (!previous_chunk || id >= previous_chunk->first_sample_id + previous_chunk->entry_count);
    if (has_valid_size && has_valid_id)
        DC_CHECK_ALLOC(DC_PUSH(index->reader->scratch_pool, *chunks, chunk));
    else
        index->corrupt_chunk_count++;
    return DECREST_OK;
}

/* `header` is the chunk header at `offset`, followed by PAYLOAD_ENTRIES bytes of its payload. */
static decrest_status index_chunk(dc_jls_index *index, const char *header, uint64_t offset,
                                  decrest_error *err)
{
    unsigned tag = (uint8_t)header[CHUNK_TAG], summary_level = (uint8_t)header[CHUNK_LEVEL] >> 4;
    dc_jls_signal *signal = &index->signals[(uint8_t)header[CHUNK_SIGNAL_ID]];
    const char *payload = header + HEADER_BYTES;
    dc_jls_chunk chunk = {
        .payload_offset = offset + HEADER_BYTES,
        .first_sample_id = load_i64(payload),
        .payload_size = load_u32(header + CHUNK_PAYLOAD_SIZE),
        .entry_count = load_u32(payload + PAYLOAD_ENTRY_COUNT),
        .bits_per_entry = load_u16(payload + PAYLOAD_ENTRY_BITS),
    };
    bool is_metadata =
        tag == TAG_SIGNAL || tag == TAG_ANNOTATION || (tag == TAG_UTC && !signal->has_utc);
    bool is_pin_summary =
        tag == TAG_SUMMARY && summary_level == 1 && signal->data_type == DC_JLS_U1;
    if (!is_metadata && !is_pin_summary && tag != TAG_SAMPLES)
        return DECREST_OK;
    if (chunk.payload_size > MAX_PAYLOAD_BYTES)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: byte %ju: the chunk has %u bytes; the limit is %d; export the file as "
                       "CSV",
                       index->reader->path, (uintmax_t)offset, chunk.payload_size,
                       MAX_PAYLOAD_BYTES);
    if (is_metadata)
        return read_metadata_chunk(index, tag, &chunk, signal, err);
    return add_data_chunk(index, chunk,
                          is_pin_summary ? &signal->summary_chunks : &signal->sample_chunks, err);
}

static decrest_status scan_chunks(dc_jls_index *index, decrest_error *err)
{
    dc_capture_reader *reader = index->reader;
    const dc_random_access_file *file = reader->file;
    uint64_t offset = HEADER_BYTES;
    while (dc_random_access_file_clamp_size(file, offset, HEADER_BYTES) == HEADER_BYTES) {
        char header[HEADER_BYTES + PAYLOAD_ENTRIES] = {0};
        size_t read_size = dc_random_access_file_clamp_size(file, offset, sizeof header);
        DC_TRY(dc_check_cancelled(reader->observer, err));
        DC_TRY(dc_random_access_file_read(file, offset, read_size, header, err));
        uint64_t next_offset =
            offset + HEADER_BYTES + dc_jls_get_stored_size(load_u32(header + CHUNK_PAYLOAD_SIZE));
        if (!is_valid_header(header) || next_offset > file->size)
            break;
        if ((uint8_t)header[CHUNK_TAG] == TAG_END)
            return DECREST_OK;
        DC_TRY(index_chunk(index, header, offset, err));
        offset = next_offset;
    }
    DC_WARN(&reader->warnings,
            "The file was not closed, or is truncated or corrupt: the first %ju of its %ju bytes "
            "are read.",
            (uintmax_t)offset, (uintmax_t)file->size);
    return DECREST_OK;
}

decrest_status dc_jls_index_build(dc_capture_reader *reader, dc_jls_index **index,
                                  decrest_error *err)
{
    if (reader->head.size < HEADER_BYTES || !is_valid_header(reader->head.data))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the JLS header is truncated or corrupt; copy or record the file again",
                       reader->path);
    /* The format version of a JLS v2 file is 1. */
    unsigned major_version = (uint8_t)reader->head.data[FILE_MAJOR_VERSION];
    if (major_version > 1)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the JLS format version is %u; expected 1; export the file as CSV",
                       reader->path, major_version);
    DC_CHECK_ALLOC(*index = DC_NEW(reader->scratch_pool, dc_jls_index, 1));
    (*index)->reader = reader;
    return scan_chunks(*index, err);
}
