/* Fuzzes the reader of Joulescope power recordings (JLS), and the analysis of the samples. */
#include "analysis.h"

#include "base/output.h"
#include "base/simd.h"
#include "capture/jls_index.h"

#include <crc32c/crc32c.h>

enum { HEADER_BYTES = 32, CRC_BYTES = 4, PAYLOAD_SIZE_OFFSET = 20 };

/* A stored CRC whose last byte is 0xff is left invalid, so that corrupt chunks are tested too. */
static void write_crc(char *bytes, size_t size, size_t stored_size)
{
    uint32_t crc = crc32c_value((const uint8_t *)bytes, size);
    if (bytes[stored_size - 1] != '\xff')
        memcpy(bytes + stored_size - CRC_BYTES, &crc, CRC_BYTES);
}

static void repair_crcs(char *bytes, size_t size)
{
    for (size_t offset = 0, stored_size; offset + HEADER_BYTES <= size;
         offset += HEADER_BYTES + stored_size) {
        uint32_t payload_size =
            offset ? (uint32_t)dc_load_little_endian(bytes + offset + PAYLOAD_SIZE_OFFSET, 4) : 0;
        stored_size = dc_jls_get_stored_size(payload_size);
        write_crc(bytes + offset, HEADER_BYTES - CRC_BYTES, HEADER_BYTES);
        if (stored_size && offset + HEADER_BYTES + stored_size <= size)
            write_crc(bytes + offset + HEADER_BYTES, payload_size, stored_size);
    }
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    /* Indexed by the header's length field, which the reader ignores. */
    static const decrest_trace_options option_sets[8] = {
        [1] = {.capture = {.from_s = 0.01, .to_s = 0.15, .keeps_outline = true}},
        {.capture = {.column = "2", .shunt_ohm = 0.1}},
        {.capture = {.voltage_column = "voltage", .marker = "3"}},
        {.capture = {.unit = "mW", .rate_hz = 1}, .period_s = 0.02},
    };
    enum { FILE_LENGTH_OFFSET = 16 };
    const dc_file *file;
    char *bytes;
    DC_TRY(dc_file_map(pool, path, &file, err));
    size_t size = file->bytes.size;
    DC_CHECK_ALLOC(bytes = dc_pool_copy(pool, file->bytes.data, size, 1));
    repair_crcs(bytes, size);
    DC_TRY(dc_write_temporary_file(pool, "repaired.jls", (dc_str){bytes, size}, err));
    size_t options_index = size > FILE_LENGTH_OFFSET
                               ? (uint8_t)bytes[FILE_LENGTH_OFFSET] % DC_ARRAY_SIZE(option_sets)
                               : 0;
    return analyse_capture(pool, "repaired.jls", &option_sets[options_index], NULL, err);
}
