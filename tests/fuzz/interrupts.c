/* Fuzzes the reader of /proc/interrupts, and checks that the position of the lines in its buffer
 * does not change the count. */
#include "driver/target.h"
#include "sensors/source.h"

#include <fcntl.h>
#include <unistd.h>

/* Writes `prefix` and `text` to the file "interrupts", and reads it as the sensors do. */
static decrest_status read_count(dc_pool *pool, dc_str prefix, dc_str text, double *count,
                                 decrest_error *err)
{
    unlink("interrupts");
    int descriptor = open("interrupts", O_WRONLY | O_CREAT, 0600);
    FUZZ_CHECK(descriptor >= 0);
    FUZZ_CHECK(write(descriptor, prefix.data, prefix.size) == (ssize_t)prefix.size);
    FUZZ_CHECK(write(descriptor, text.data, text.size) == (ssize_t)text.size);
    close(descriptor);

    dc_sensor_poll poll;
    void *state;
    DC_CHECK_ALLOC(state = DC_NEW(pool, char, dc_bcl_interrupts_source.state_size));
    dc_poll_begin(&poll, 0);
    dc_bcl_interrupts_source.read(state, ".", &poll);
    *count = poll.readings.conditions.throttling.bcl_interrupt_count;
    FUZZ_CHECK(isnan(*count) || (isfinite(*count) && *count >= 0));
    return DECREST_OK;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    double count, shifted_count;
    DC_TRY(dc_file_map(pool, path, &file, err));
    DC_TRY(read_count(pool, dc_str_from_cstr(""), file->bytes, &count, err));
    DC_TRY(read_count(pool, dc_str_from_cstr("1: 0 pmic_arb 7 Edge bcl-lvl0\n"), file->bytes,
                      &shifted_count, err));
    FUZZ_CHECK(shifted_count == (isnan(count) ? 0 : count));
    return DECREST_OK;
}
