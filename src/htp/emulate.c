#include "htp/emulate.h"

#include "htp/protocol.h"

#include <math.h>

static decrest_status prepare_emulation(dc_pool *pool, const dc_toolchain *toolchain,
                                        const dc_compilation *compilation, decrest_strings inputs,
                                        const char *directory, dc_subprocess *subprocess,
                                        decrest_error *err)
{
    const char **operands;
    DC_CHECK_ALLOC(operands = DC_NEW(pool, const char *, inputs.count + 2));
    operands[0] = "--";
    DC_CHECK_ALLOC(operands[1] = dc_format(pool, "%s/" DC_CONTEXT_FILE, compilation->directory));
    for (size_t i = 0; i < inputs.count; i++)
        operands[i + 2] = inputs.items[i];
    return dc_toolchain_prepare_helper(pool, toolchain, "emulate", compilation->soc, directory,
                                       (decrest_strings){operands, inputs.count + 2}, subprocess,
                                       err);
}

static decrest_status read_fingerprint(dc_pool *pool, const char *directory,
                                       dc_fingerprint *fingerprint, decrest_error *err)
{
    const char *path;
    const dc_file *file;
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/" DC_FINGERPRINT_FILE, directory));
    DC_TRY(dc_file_map(pool, path, &file, err));
    if (file->bytes.size != sizeof *fingerprint)
        return dc_fail(err, DECREST_IO,
                       "%s: the file has %zu bytes; expected %zu, so check for a full disk", path,
                       file->bytes.size, sizeof *fingerprint);
    memcpy(fingerprint, file->bytes.data, sizeof *fingerprint);
    return DECREST_OK;
}

decrest_status dc_emulate_models(dc_pool *pool, const dc_toolchain *toolchain,
                                 const dc_samples *samples, decrest_strings inputs,
                                 dc_emulation *emulations, size_t count, decrest_error *err)
{
    dc_cache_entry *entries;
    dc_subprocess *subprocesses;
    size_t miss_count = 0;
    dc_digest samples_digest = {0};
    DC_CHECK_ALLOC(entries = DC_NEW(pool, dc_cache_entry, count));
    DC_CHECK_ALLOC(subprocesses = DC_NEW(pool, dc_subprocess, count));
    dc_samples_add_to_digest(samples, &samples_digest);
    for (size_t i = 0; i < count; i++) {
        dc_digest key = emulations[i].compiled->key;
        dc_digest_add(&key, (dc_str){(const char *)&samples_digest, sizeof samples_digest});
        DC_TRY(dc_cache_get(pool, &toolchain->cache, key, &entries[i], err));
        if (!entries[i].is_new)
            continue;
        dc_subprocess *subprocess = &subprocesses[miss_count++];
        DC_TRY(prepare_emulation(pool, toolchain, emulations[i].compiled, inputs,
                                 entries[i].directory, subprocess, err));
        subprocess->timeout_s *= fmin((double)samples->count, DC_MAX_EMULATED_SAMPLES);
    }
    if (miss_count)
        dc_report_progress(
            &toolchain->target->observer,
            "comparing outputs on the HTP emulator, which takes minutes on large models");
    DC_TRY(dc_toolchain_run_helpers(pool, toolchain, subprocesses, miss_count, err));

    for (size_t i = 0, miss_index = 0; i < count; i++) {
        emulations[i].failure = entries[i].is_new ? subprocesses[miss_index].failure : NULL;
        miss_index += entries[i].is_new;
        if (emulations[i].failure)
            continue;
        DC_TRY(read_fingerprint(pool, entries[i].directory, &emulations[i].outputs, err));
        if (entries[i].is_new)
            DC_TRY(dc_cache_commit(pool, &toolchain->cache, &entries[i], err));
    }
    return DECREST_OK;
}
