/* Reads the text that the QNN SDK's qnn-profile-viewer prints. A section has a line per profiling
 * event, "IDENTIFIER : VALUE UNIT", and a node is indented below its root event. There is either a
 * section per execution of a graph, or a summary in which root events are "Backend (IDENTIFIER)":
 *
 *     Execute Stat 1                          Execute Stats (Average):
 *     Accelerator ... : 900  cycles           Graph 0 (model):
 *         conv:OpId_9 (cycles) : 900  cycles      Backend (Accelerator ...): 900 cycles */
#include "timing/formats.h"

#include "base/text.h"
#include "timing/qnn_events.h"

#include <ctype.h>

typedef enum { SECTION_OTHER, SECTION_EXECUTION, SECTION_AVERAGE } viewer_section;

typedef struct {
    dc_qnn_parser events;
    viewer_section section, selected_section;
    size_t root_indent; /* of the section's first event; SIZE_MAX before it */
} viewer_text_parser;

static bool matches_pattern(dc_str text, const char *pattern)
{
    return dc_str_matches_glob(text, dc_str_from_cstr(pattern));
}

static viewer_section classify_heading(dc_str heading)
{
    return matches_pattern(heading, "Execute Stats (Average)*") ? SECTION_AVERAGE
           : matches_pattern(heading, "Execute Stat [0-9]*")    ? SECTION_EXECUTION
           : matches_pattern(heading, "Execute Stats:")         ? SECTION_EXECUTION
                                                                : SECTION_OTHER;
}

/* Returns false unless `line` has a value and a unit after its last colon. */
static bool split_event(dc_str line, dc_qnn_event *event)
{
    const char *end = line.data + line.size, *value = end, *unit = end;
    while (value > line.data && value[-1] != ':')
        value--;
    while (unit > value && !isdigit((unsigned char)unit[-1]) && !isblank((unsigned char)unit[-1]))
        unit--;
    if (value == line.data)
        return false;
    *event = (dc_qnn_event){.identifier = dc_str_trim(dc_str_from_range(line.data, value - 1)),
                            .value = dc_str_trim(dc_str_from_range(value, unit)),
                            .unit = dc_str_from_range(unit, end)};
    return event->value.size && event->unit.size;
}

static decrest_status add_event(viewer_text_parser *parser, dc_qnn_event event, size_t indent)
{
    if (parser->root_indent == SIZE_MAX)
        parser->root_indent = indent;
    if (matches_pattern(event.identifier, "Backend (*)")) {
        event.identifier = dc_str_skip(event.identifier, strlen("Backend ("));
        event.identifier.size--;
        indent = 0;
    }
    event.is_node = indent > parser->root_indent || dc_str_contains(event.identifier, "OpId_");
    return dc_qnn_parser_add_event(&parser->events, &event);
}

static decrest_status parse_line(viewer_text_parser *parser, dc_str line)
{
    dc_str content = dc_str_trim(line);
    dc_qnn_event event;
    if (!content.size)
        return DECREST_OK;
    if (split_event(content, &event))
        return parser->section == parser->selected_section
                   ? add_event(parser, event, (size_t)(content.data - line.data))
                   : DECREST_OK;
    if (matches_pattern(content, "* Stat[s ]*"))
        parser->section = classify_heading(content);
    else if (!matches_pattern(content, "*Graph [0-9]*:"))
        return DECREST_OK;
    parser->root_indent = SIZE_MAX;
    return dc_qnn_parser_end_execution(&parser->events);
}

static decrest_status parse_sections(dc_timing_reader *reader, viewer_section section,
                                     dc_qnn_parser *events)
{
    viewer_text_parser parser = {.events = *events, .selected_section = section};
    for (dc_str remaining = reader->text; remaining.size;) {
        reader->error_position = remaining.data;
        DC_TRY(parse_line(&parser, dc_consume_line(&remaining)));
    }
    reader->error_position = NULL;
    *events = parser.events;
    return dc_qnn_parser_end_execution(events);
}

/* The minimum and maximum sections are not read, because each node has its own extreme. */
decrest_status dc_read_qnn_text(dc_timing_reader *reader)
{
    dc_qnn_parser events = {.reader = reader};
    DC_TRY(parse_sections(reader, SECTION_EXECUTION, &events));
    if (!events.executions.count)
        DC_TRY(parse_sections(reader, SECTION_AVERAGE, &events));
    return dc_qnn_parser_assign_runs(&events);
}
