#include "base/hash.h"

#include "base/file.h"
#include "base/number.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void dc_digest_add_chunks(dc_digest *digest, const dc_str *chunks, size_t count)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, digest, sizeof *digest);
    for (size_t i = 0; i < count; i++)
        XXH3_128bits_update(&state, chunks[i].data, chunks[i].size);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    *digest = (dc_digest){hash.high64, hash.low64};
}

void dc_digest_add(dc_digest *digest, dc_str bytes)
{
    dc_digest_add_chunks(digest, &bytes, 1);
}

decrest_status dc_digest_add_file(dc_pool *pool, dc_digest *digest, const char *path,
                                  decrest_error *err)
{
    dc_pool *scratch_pool;
    const dc_file *file;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_file_map(scratch_pool, path, &file, err));
    dc_digest_add(digest, file->bytes);
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

char *dc_digest_format(dc_pool *pool, dc_digest digest)
{
    return dc_format(pool, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}

bool dc_digest_parse(dc_str text, dc_digest *digest)
{
    const size_t half_size = 16;
    if (text.size != 2 * half_size)
        return false;
    dc_str high = {text.data, half_size}, low = dc_str_skip(text, half_size);
    return dc_consume_hex(&high, &digest->high) && !high.size &&
           dc_consume_hex(&low, &digest->low) && !low.size;
}

struct dc_map_slot {
    dc_str key;
    uint32_t value;
    bool is_used;
};

static struct dc_map_slot *find_slot(const dc_map *map, dc_str key)
{
    size_t mask = map->capacity - 1;
    size_t i = XXH3_64bits(key.data, key.size) & mask;
    while (map->slots[i].is_used && !dc_str_equal(map->slots[i].key, key))
        i = (i + 1) & mask;
    return &map->slots[i];
}

uint32_t dc_map_get(const dc_map *map, dc_str key)
{
    const struct dc_map_slot *slot = map->count ? find_slot(map, key) : NULL;
    return slot && slot->is_used ? slot->value : DC_NONE;
}

static bool grow_table(dc_map *map)
{
    dc_map grown_map = {
        .pool = map->pool, .count = map->count, .capacity = map->capacity ? map->capacity * 4 : 16};
    grown_map.slots = DC_NEW(map->pool, struct dc_map_slot, grown_map.capacity);
    if (!grown_map.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].is_used)
            *find_slot(&grown_map, map->slots[i].key) = map->slots[i];
    *map = grown_map;
    return true;
}

bool dc_map_put(dc_map *map, dc_str key, uint32_t value)
{
    if (map->count >= map->capacity / 4 * 3 && !grow_table(map))
        return false;
    struct dc_map_slot *slot = find_slot(map, key);
    map->count += !slot->is_used;
    *slot = (struct dc_map_slot){.key = key, .value = value, .is_used = true};
    return true;
}
