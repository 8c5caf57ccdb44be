/* SIMD helpers on the portable vector extensions of GCC and Clang. */
#ifndef DC_BASE_SIMD_H
#define DC_BASE_SIMD_H

#include "base/str.h"

typedef uint8_t dc_u8x16 __attribute__((vector_size(16)));
typedef uint64_t dc_u64x2 __attribute__((vector_size(16)));
typedef double dc_f64x4 __attribute__((vector_size(32)));
typedef float dc_f32x4 __attribute__((vector_size(16)));
typedef double dc_f64x2 __attribute__((vector_size(16)));

/* Loads an unaligned little-endian integer of `size` <= 8 bytes. */
static inline uint64_t dc_load_little_endian(const void *address, size_t size)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
                   "only little-endian hosts are supported");
    uint64_t number = 0;
    memcpy(&number, address, size);
    return number;
}

static inline dc_u8x16 dc_simd_load(const void *address)
{
    dc_u8x16 bytes;
    memcpy(&bytes, address, sizeof bytes);
    return bytes;
}

/* Whether any element of the comparison result `mask` is set. */
static inline bool dc_simd_has_any(dc_u64x2 mask)
{
    return (mask[0] | mask[1]) != 0;
}

/* The index of the first set byte in the comparison result `mask`, which must have one. */
static inline size_t dc_simd_find_first(dc_u64x2 mask)
{
    return (size_t)(mask[0] ? __builtin_ctzll(mask[0]) : 64 + __builtin_ctzll(mask[1])) / 8;
}

/* The length of the longest prefix with low <= values[i] - offsets[i] <= high. `offsets` may be
 * NULL. NAN is out of range. */
static inline size_t dc_count_leading_in_range(const double *values, const double *offsets,
                                               size_t count, double low, double high)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        dc_u64x2 in_range_mask = {UINT64_MAX, UINT64_MAX};
#pragma GCC unroll 4
        for (size_t j = i; j < i + 8; j += 2) {
            dc_f64x2 pair = (dc_f64x2)dc_simd_load(values + j);
            if (offsets)
                pair -= (dc_f64x2)dc_simd_load(offsets + j);
            in_range_mask &= (dc_u64x2)(pair >= low) & (dc_u64x2)(pair <= high);
        }
        if (dc_simd_has_any(~in_range_mask))
            break;
    }
    for (; i < count; i++) {
        double value = offsets ? values[i] - offsets[i] : values[i];
        if (!(value >= low && value <= high))
            break;
    }
    return i;
}

#endif
