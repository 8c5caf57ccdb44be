#include "engine/profile_store.h"

#include <math.h>

void dc_profile_store_init(dc_profile_store *store, dc_segment fallback_segment)
{
    store->fallback_entry =
        (dc_profile_entry){.record.segment = fallback_segment, .is_validated = true};
}

dc_profile_entry *dc_profile_store_find(dc_profile_store *store, dc_segment segment)
{
    dc_profile_entry *entry = &store->fallback_entry;
    while (entry && !dc_segment_is_equal(entry->record.segment, segment))
        entry = entry->next;
    return entry;
}

dc_profile_entry *dc_profile_store_get(dc_pool *pool, dc_profile_store *store, dc_segment segment)
{
    dc_profile_entry *entry = dc_profile_store_find(store, segment), *last = &store->fallback_entry;
    if (entry)
        return entry;
    entry = DC_NEW(pool, dc_profile_entry, 1);
    if (!entry)
        return NULL;
    entry->record = (dc_profile_record){.segment = segment, .error = NAN};
    while (last->next)
        last = last->next;
    last->next = entry;
    return entry;
}

bool dc_profile_store_is_rejected(dc_profile_store *store, dc_segment segment)
{
    const dc_profile_entry *entry = dc_profile_store_find(store, segment);
    return entry && entry->rejection.status != DECREST_OK;
}

double dc_profile_entry_get_latency_s(dc_profile_entry *entry)
{
    const dc_latency_window *latencies = &entry->record.latencies;
    if (entry->median_added_count != latencies->added_count) {
        entry->median_s = dc_latency_window_get_median(latencies);
        entry->median_added_count = latencies->added_count;
    }
    return latencies->added_count ? entry->median_s : NAN;
}

bool dc_profile_entry_add_latency(dc_profile_entry *entry, double latency_s)
{
    dc_latency_window_add(&entry->record.latencies, latency_s);
    bool is_slow = latency_s > entry->median_s * DC_LATENCY_STEP_FACTOR;
    entry->slow_run_count = is_slow ? entry->slow_run_count + 1 : 0;
    return entry->slow_run_count == DC_WINDOW_RECENT_COUNT ||
           entry->record.latencies.added_count == 1;
}

void dc_profile_entry_set_record(dc_profile_entry *entry, const dc_profile_record *record)
{
    entry->record = *record;
    entry->median_added_count = 0;
    entry->is_profiled = true;
}
