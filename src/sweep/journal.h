/* The output file of a supply-voltage sweep: a header with the settings, then one row per step (one
 * model at one voltage). Each row is flushed to disk before the next step starts, so an interrupted
 * sweep can resume. */
#ifndef DC_SWEEP_JOURNAL_H
#define DC_SWEEP_JOURNAL_H

#include "sweep/settings.h"
#include "sweep/step.h"

typedef struct {
    const char *path;
    int descriptor; /* -1 until the file exists */
    dc_str header;
    size_t valid_size; /* the bytes of the header and the complete rows; 0 with no saved step */
    dc_sweep_step_list saved_steps; /* those in the file when it was opened */
} dc_journal;

/* Locks and reads the file, if it exists, without modifying it. Fails unless the file is a prefix
 * of this sweep, or any sweep file with no steps. The file is closed when `pool` is freed. */
decrest_status dc_journal_open(dc_pool *pool, const dc_sweep_settings *settings,
                               dc_journal **result, decrest_error *err);

/* Creates the file or truncates it to valid_size, and writes the header if the file is then empty.
 * Call this before dc_journal_append_step. */
decrest_status dc_journal_begin(dc_journal *journal, decrest_error *err);

decrest_status dc_journal_append_step(dc_pool *pool, dc_journal *journal, const dc_sweep_step *step,
                                      decrest_error *err);

#endif
