#include "capture/cell_template.h"

#include "capture/row_parser.h"
#include "capture/text_simd.h"

#include <math.h>

enum {
    VECTOR_BYTES = sizeof(dc_u8x16),
    MAX_VECTORS = 3,
    MAX_CELL_BYTES = MAX_VECTORS * VECTOR_BYTES,
    GROUP_CELLS = 4, /* are parsed together */
    BUCKET_BITS = 9,
    MAX_TEMPLATES = 256,
    MAX_CACHE_AGE_CELLS = 1 << 17,
    EXACT_DIGITS = 15,     /* a double represents every integer with this many digits */
    MAX_POWER_OF_TEN = 48, /* keeps the weights far from overflow */
};

/* The part of a template for VECTOR_BYTES of a cell. */
typedef struct {
    dc_digit_pattern pattern; /* selects the variable digits, as one integer */
    double weight;            /* of that integer */
} template_vector;

/* The value is (constant + the weighted integers) / divisor. The delimiter is part of the template,
 * so a matching cell has the same size. */
typedef struct cell_template {
    double constant, divisor;
    struct cell_template *next; /* in its bucket */
    bool is_linear;             /* if not, the general parser must parse each cell */
    template_vector vectors[MAX_VECTORS];
} cell_template;

/* A hash table with chaining, in most recently used order. It is cleared when full or old. */
struct dc_template_cache {
    const dc_text_schema *schema;
    const dc_text_column *column;
    size_t age_cells;
    size_t vector_count;      /* of the longest template */
    size_t exponent_distance; /* from an exponent's last digit to the cell's end, or 0 */
    cell_template *buckets[1 << BUCKET_BITS];
    cell_template sentinel; /* ends each chain, and is not linear */
    size_t template_count;
    cell_template templates[MAX_TEMPLATES];
};

static void clear_cache(dc_template_cache *cache)
{
    cache->template_count = cache->age_cells = cache->vector_count = cache->exponent_distance = 0;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cache->buckets); i++)
        cache->buckets[i] = &cache->sentinel;
}

dc_template_cache *dc_template_cache_create(dc_pool *pool, const dc_text_schema *schema,
                                            const dc_text_column *column)
{
    dc_template_cache *cache = DC_NEW(pool, dc_template_cache, 1);
    if (cache) {
        cache->schema = schema;
        cache->column = column;
        clear_cache(cache);
    }
    return cache;
}

/* Hashes the positions of the first digits of `cell`, and its size or exponent. */
DC_SIMD_INLINE size_t hash_layout(dc_str cell, size_t exponent_distance)
{
    /* Bit 4 is set in digits, and clear in signs, decimal marks and "e". */
    uint64_t digit_mask = dc_simd_pack_mask((dc_u8x16)((dc_u64x2)dc_simd_load(cell.data) << 3));
    uint64_t key = (digit_mask & ((UINT64_C(1) << cell.size % 64) - 1)) + cell.size;
    if (exponent_distance && exponent_distance <= cell.size)
        key += (uint64_t)(uint8_t)cell.data[cell.size - exponent_distance] << VECTOR_BYTES;
    return (uint32_t)key * 0x9e3779b1u >> (32 - BUCKET_BITS);
}

/* Parses cells[i] with entries[i], which spans at most `vector_count` vectors. Returns false if any
 * cell does not match. */
DC_SIMD_INLINE bool apply_templates(const cell_template *const entries[GROUP_CELLS],
                                    const char *const cells[GROUP_CELLS], size_t vector_count,
                                    double values[GROUP_CELLS])
{
#define GATHER_FIELD(field)                                                                        \
    ((dc_f64x4){entries[0]->field, entries[1]->field, entries[2]->field, entries[3]->field})
    dc_f64x4 sums = GATHER_FIELD(constant), integers;
    for (size_t v = 0; v < vector_count; v++) {
        const dc_digit_pattern *patterns[GROUP_CELLS];
        const char *texts[GROUP_CELLS];
#pragma GCC unroll 4
        for (size_t i = 0; i < GROUP_CELLS; i++) {
            patterns[i] = &entries[i]->vectors[v].pattern;
            texts[i] = cells[i] + v * VECTOR_BYTES;
        }
        if (__builtin_expect(!dc_simd_parse_integers(patterns, texts, &integers), 0))
            return false;
        sums += integers * GATHER_FIELD(vectors[v].weight);
    }
    sums /= GATHER_FIELD(divisor);
    memcpy(values, &sums, sizeof sums);
    return true;
#undef GATHER_FIELD
}

static size_t count_vectors(size_t size)
{
    return (size + VECTOR_BYTES - 1) / VECTOR_BYTES;
}

static DC_SIMD_TARGET bool apply_template(const cell_template *entry, dc_str cell, double *value)
{
    const cell_template *entries[] = {entry, entry, entry, entry};
    const char *cells[] = {cell.data, cell.data, cell.data, cell.data};
    double values[GROUP_CELLS] = {0};
    bool is_match = apply_templates(entries, cells, count_vectors(cell.size), values);
    *value = values[0];
    return is_match;
}

/* Calls the general parser. Returns false if `cell` is invalid. */
static bool parse_general(const dc_template_cache *cache, dc_str cell, long double *value)
{
    const dc_text_schema *schema = cache->schema;
    for (cell.size--; cell.size && dc_is_line_break(*cell.data);)
        cell = dc_str_skip(cell, 1);
    cell = dc_csv_consume_cell(&cell, schema->format.separator);
    return !dc_parse_column_cell(schema, cache->column, cell, value);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Returns the distance from the last digit of an exponent to the end of `cell`, or 0. */
static size_t find_exponent_distance(dc_str cell)
{
    for (size_t i = 1; i + 2 < cell.size; i++)
        if (is_digit(cell.data[i - 1]) && (cell.data[i] == 'e' || cell.data[i] == 'E')) {
            size_t last_index = i + 1;
            while (is_digit(cell.data[last_index + 1]))
                last_index++;
            return cell.size - last_index;
        }
    return 0;
}

/* Returns the offsets, as bits, of the digits that may vary: those of the first decimal number, or
 * of the seconds in a timestamp. Any choice is safe, because the template is verified. */
static uint64_t select_variable_digits(const dc_text_column *column, dc_str cell)
{
    if (column->role > DC_ROLE_PIN) /* its cells are not numbers */
        return 0;
    size_t offset = 0;
    for (size_t i = 0, colon_count = 0; i < cell.size && colon_count < 2; i++)
        if (cell.data[i] == ':') {
            offset = i;
            colon_count++;
        }
    while (offset < cell.size && !is_digit(cell.data[offset]))
        offset++;
    uint64_t mask = 0;
    for (bool has_mark = false; offset < cell.size; offset++) {
        char c = cell.data[offset];
        if (is_digit(c))
            mask |= UINT64_C(1) << offset;
        else if (has_mark || (c != '.' && c != ',' && c != ':'))
            break;
        else
            has_mark = true;
    }
    /* The leading digits of a Unix time go into the constant, where its origin cancels exactly. */
    while (column->origin && __builtin_popcountll(mask) > EXACT_DIGITS)
        mask &= mask - 1;
    return mask;
}

/* Sets the template's vectors. The last variable digit has the weight `weight`. */
static void set_layout(cell_template *entry, dc_str cell, uint64_t variable_mask, double weight)
{
    for (size_t i = DC_ARRAY_SIZE(entry->vectors); i-- > 0;) {
        dc_digit_pattern *pattern = &entry->vectors[i].pattern;
        entry->vectors[i].weight = weight;
        pattern->digit_indices = (dc_u8x16){0} + DC_SIMD_ZERO_INDEX;
        for (size_t lane = VECTOR_BYTES, digit_index = VECTOR_BYTES; lane-- > 0;) {
            size_t offset = i * VECTOR_BYTES + lane;
            bool is_variable = variable_mask >> offset & 1, is_inside = offset < cell.size;
            pattern->min_bytes[lane] = is_variable ? '0'
                                       : is_inside ? (uint8_t)cell.data[offset]
                                                   : 0;
            pattern->byte_ranges[lane] = is_variable ? 9 : is_inside ? 0 : UINT8_MAX;
            if (is_variable) {
                pattern->digit_indices[--digit_index] = (uint8_t)lane;
                weight *= 10;
            }
        }
    }
}

/* Calls the general parser on a copy of `cell` in which each variable digit is `digit`. */
static bool probe_digit(const dc_template_cache *cache, dc_str cell, uint64_t variable_mask,
                        char digit, long double *value)
{
    char copy[MAX_CELL_BYTES];
    for (size_t i = 0; i < cell.size; i++)
        copy[i] = (char)(variable_mask >> i & 1 ? digit : cell.data[i]);
    return parse_general(cache, (dc_str){copy, cell.size}, value);
}

/* Derives the template from two probes, so that all cells with one layout give the same one. The
 * second has fives, which are valid seconds too. */
static void build_template(const dc_template_cache *cache, dc_str cell, cell_template *entry)
{
    uint64_t variable_mask = select_variable_digits(cache->column, cell);
    long double zeros = 0, fives = 0;
    entry->is_linear = probe_digit(cache, cell, variable_mask, '0', &zeros) &&
                       probe_digit(cache, cell, variable_mask, '5', &fives);
    entry->constant = (double)zeros;
    entry->divisor = 1;
    double weight = 0;
    if (entry->is_linear && variable_mask) {
        /* The last digit must be worth a power of ten, within the general parser's rounding. */
        double fives_integer = (pow(10, __builtin_popcountll(variable_mask)) - 1) / 9 * 5;
        double slope = (double)(fives - zeros) / fives_integer, power = round(log10(fabs(slope)));
        entry->is_linear = fabs(power) <= (double)MAX_POWER_OF_TEN &&
                           fabs(fabs(slope) / pow(10, power) - 1) < 1e-6;
        weight = copysign(pow(10, fmax(power, 0)), slope);
        entry->divisor = pow(10, fmax(-power, 0));
        entry->constant = (double)(zeros * entry->divisor);
    }
    /* Unless an exponent is the cause, other digits would not make the layout linear either. */
    if (!entry->is_linear && variable_mask && !find_exponent_distance(cell))
        for (size_t i = 0; i < cell.size; i++)
            variable_mask |= (uint64_t)is_digit(cell.data[i]) << i;
    set_layout(entry, cell, variable_mask, weight);
}

static DC_SIMD_TARGET cell_template *add_template(dc_template_cache *cache, dc_str cell)
{
    if (cache->template_count == MAX_TEMPLATES)
        clear_cache(cache);
    /* Exponents are not variable digits, so they would all share one bucket. */
    if (!cache->exponent_distance && find_exponent_distance(cell)) {
        clear_cache(cache);
        cache->exponent_distance = find_exponent_distance(cell);
    }
    cell_template *entry = &cache->templates[cache->template_count++];
    cell_template **bucket = &cache->buckets[hash_layout(cell, cache->exponent_distance)];
    build_template(cache, cell, entry);
    if (cache->vector_count < count_vectors(cell.size))
        cache->vector_count = count_vectors(cell.size);
    entry->next = *bucket;
    return *bucket = entry;
}

/* Returns the template that matches `cell`, after applying it. */
static DC_SIMD_TARGET const cell_template *find_template(dc_template_cache *cache, dc_str cell,
                                                         double *value)
{
    cell_template **bucket = &cache->buckets[hash_layout(cell, cache->exponent_distance)];
    for (cell_template **link = bucket; *link != &cache->sentinel; link = &(*link)->next) {
        cell_template *entry = *link;
        if (apply_template(entry, cell, value)) {
            *link = entry->next;
            entry->next = *bucket;
            return *bucket = entry;
        }
    }
    const cell_template *entry = add_template(cache, cell);
    apply_template(entry, cell, value);
    return entry;
}

/* Parses any cell. Returns false if it is invalid. */
static DC_SIMD_TARGET bool parse_cell(dc_template_cache *cache, dc_str cell, double *value)
{
    if (cell.size <= MAX_CELL_BYTES && find_template(cache, cell, value)->is_linear)
        return true;
    long double general_value;
    bool is_valid = parse_general(cache, cell, &general_value);
    *value = (double)general_value;
    return is_valid;
}

static inline dc_str get_cell(const char *text, const uint16_t *offsets)
{
    return (dc_str){text + offsets[0], (size_t)offsets[1] - offsets[0]};
}

/* Parses groups of cells from `index` on, while they match `entry` or, if that is NULL, the first
 * templates of their buckets. Returns the next index. Inlining specializes it. */
DC_SIMD_INLINE size_t parse_groups(const dc_template_cache *cache, const cell_template *entry,
                                   bool is_simple, dc_cell_column cells, size_t index,
                                   double *restrict values)
{
    const size_t vector_count = is_simple ? 1 : cache->vector_count;
    const size_t exponent_distance = is_simple ? 0 : cache->exponent_distance;
    const uint16_t *offsets = cells.offsets + index * cells.stride;
    for (; index + GROUP_CELLS <= cells.count; index += GROUP_CELLS) {
        const cell_template *entries[GROUP_CELLS];
        const char *texts[GROUP_CELLS];
        bool is_linear = true;
#pragma GCC unroll 4
        for (size_t i = 0; i < GROUP_CELLS; i++, offsets += cells.stride) {
            dc_str cell = get_cell(cells.text, offsets);
            texts[i] = cell.data;
            entries[i] = entry ? entry : cache->buckets[hash_layout(cell, exponent_distance)];
            is_linear &= entries[i]->is_linear;
        }
        if (!is_linear || !apply_templates(entries, texts, vector_count, values + index))
            break;
    }
    return index;
}

/* A column of fixed width needs only the template of its first cell. */
static DC_SIMD_TARGET size_t parse_uniform_cells(dc_template_cache *cache, dc_cell_column cells,
                                                 double *values)
{
    dc_str cell = get_cell(cells.text, cells.offsets);
    if (cell.size > MAX_CELL_BYTES)
        return 0;
    const cell_template entry = *find_template(cache, cell, values);
    return cell.size <= VECTOR_BYTES ? parse_groups(cache, &entry, true, cells, 0, values)
                                     : parse_groups(cache, &entry, false, cells, 0, values);
}

DC_SIMD_TARGET void dc_template_cache_parse_cells(dc_template_cache *cache, dc_cell_column cells,
                                                  double *values, bool *is_rejected)
{
    /* One long cell or exponent must not slow down the rest of the file. */
    cache->age_cells += cells.count;
    if (cache->age_cells > MAX_CACHE_AGE_CELLS)
        clear_cache(cache);
    for (size_t i = parse_uniform_cells(cache, cells, values); i < cells.count;) {
        i = cache->vector_count == 1 && !cache->exponent_distance
                ? parse_groups(cache, NULL, true, cells, i, values)
                : parse_groups(cache, NULL, false, cells, i, values);
        for (size_t end = i + GROUP_CELLS; i < end && i < cells.count; i++)
            is_rejected[i] |= !parse_cell(
                cache, get_cell(cells.text, cells.offsets + i * cells.stride), &values[i]);
    }
}
