#include "timing/reader.h"

#include "base/format.h"

#include <math.h>
#include <stdarg.h>

void dc_timing_reader_set_error(const dc_timing_reader *reader, const char *format, ...)
{
    char message[sizeof reader->err->message];
    va_list arguments;
    va_start(arguments, format);
    dc_vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!reader->error_position) {
        dc_error_set(reader->err, DECREST_BAD_INPUT, "%s: %s", reader->path, message);
        return;
    }
    size_t line = 1;
    for (const char *cursor = reader->text.data; cursor < reader->error_position; cursor++)
        line += *cursor == '\n';
    dc_error_set(reader->err, DECREST_BAD_INPUT, "%s:%zu: %s", reader->path, line, message);
}

decrest_status dc_timing_reader_intern_name(dc_timing_reader *reader, dc_str name,
                                            uint32_t *name_id)
{
    decrest_error *err = reader->err;
    *name_id = dc_map_get(&reader->name_ids, name);
    if (*name_id != DC_NONE)
        return DECREST_OK;
    if (name.size > DC_MAX_LAYER_NAME)
        return dc_timing_reader_fail(reader,
                                     "the name \"%.40s...\" is longer than %d bytes; shorten it",
                                     name.data, DC_MAX_LAYER_NAME);
    const char *copy;
    *name_id = (uint32_t)reader->names.count;
    DC_CHECK_ALLOC(copy = dc_str_copy(reader->result_pool, name));
    DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, reader->names, copy));
    DC_CHECK_ALLOC(dc_map_put(&reader->name_ids, (dc_str){copy, name.size}, *name_id));
    return DECREST_OK;
}

decrest_status dc_timing_reader_check_event(const dc_timing_reader *reader,
                                            const dc_timing_event *event)
{
    if (fabs(event->start_s) + fabs(event->end_s) < DC_MAX_EVENT_TIME &&
        event->start_s <= event->end_s)
        return DECREST_OK;
    return dc_timing_reader_fail(
        reader, "\"%.200s\" has an invalid time range, from %g to %g; correct or remove it",
        reader->names.items[event->name_id], event->start_s, event->end_s);
}

decrest_status dc_timing_reader_add_event(dc_timing_reader *reader, dc_str name,
                                          dc_timing_event event)
{
    decrest_error *err = reader->err;
    if (reader->events.count == DC_MAX_TIMED_LAYERS)
        return dc_timing_reader_fail(reader, "more than %d events; profile fewer inferences",
                                     DC_MAX_TIMED_LAYERS);
    DC_TRY(dc_timing_reader_intern_name(reader, name, &event.name_id));
    DC_TRY(dc_timing_reader_check_event(reader, &event));
    event.file_index = (uint32_t)reader->events.count;
    DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, reader->events, event));
    return DECREST_OK;
}
