/* An index of the chunks in a JLS v2 file, the recording format of Joulescope power analysers. It
 * is built by scanning, because a recording that was never closed has no stored index. A sample ID
 * is a sample's sequence number in its signal. */
#ifndef DC_CAPTURE_JLS_INDEX_H
#define DC_CAPTURE_JLS_INDEX_H

#include "capture/reader.h"

enum { DC_JLS_MAX_SIGNALS = 256 };

/* The supported data types of a signal: float, double, and one bit for a digital input. */
enum { DC_JLS_F32 = 0x2004, DC_JLS_F64 = 0x4004, DC_JLS_U1 = 0x0103 };

/* A chunk of consecutive entries, which are samples or summaries. A summary is the mean, standard
 * deviation, minimum and maximum of samples_per_summary samples. */
typedef struct {
    uint64_t payload_offset; /* in the file */
    int64_t first_sample_id;
    uint32_t payload_size, entry_count, bits_per_entry;
} dc_jls_chunk;

typedef DC_LIST(dc_jls_chunk) dc_jls_chunk_list;

typedef struct {
    const char *name, *unit; /* NULL unless the file defines this signal, with a fixed rate */
    uint32_t source_id;      /* the instrument that recorded the signal */
    uint32_t data_type, sample_rate_hz, samples_per_summary;
    dc_jls_chunk_list sample_chunks, summary_chunks; /* by ascending sample ID */
    size_t annotation_count;
    DC_LIST(int64_t) vertical_marker_sample_ids; /* of the annotations of that type */
    bool has_utc;
    int64_t utc_sample_id;
    double utc_s; /* the Unix time of utc_sample_id */
} dc_jls_signal;

typedef struct {
    dc_capture_reader *reader;
    dc_jls_signal signals[DC_JLS_MAX_SIGNALS]; /* indexed by signal ID */
    DC_LIST(char) payload_buffer;
    size_t corrupt_chunk_count;
} dc_jls_index;

/* Scans reader->file up to its end, or up to the first truncated chunk or corrupt chunk header. */
decrest_status dc_jls_index_build(dc_capture_reader *reader, dc_jls_index **index,
                                  decrest_error *err);

/* Returns the size of a payload in the file, including its padding and CRC. */
size_t dc_jls_get_stored_size(uint32_t payload_size);

typedef struct {
    char *buffer;        /* provided by the caller, of at least the stored size */
    const char *entries; /* points into `buffer`, or is NULL if the payload is corrupt */
} dc_jls_payload;

/* Reads the payload of `chunk`, and verifies its CRC. Thread-safe. */
decrest_status dc_jls_read_payload(const dc_random_access_file *file, const dc_jls_chunk *chunk,
                                   dc_jls_payload *payload, decrest_error *err);

/* Like dc_jls_read_payload, but reads into index->payload_buffer. If the payload is corrupt, sets
 * *entries to NULL and increments index->corrupt_chunk_count. */
decrest_status dc_jls_index_read_entries(dc_jls_index *index, const dc_jls_chunk *chunk,
                                         const char **entries, decrest_error *err);

#endif
