/* The SIMD operations of the fast CSV parser that GCC's vector extensions lack, for x86-64, AArch64
 * and, as scalar code, any other processor. Their callers must be DC_SIMD_TARGET functions, which
 * may run only if dc_simd_is_supported. */
#ifndef DC_CAPTURE_TEXT_SIMD_H
#define DC_CAPTURE_TEXT_SIMD_H

#include "base/simd.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define DC_SIMD_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#else
#define DC_SIMD_TARGET
#endif
#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#define DC_SIMD_INLINE static inline __attribute__((always_inline)) DC_SIMD_TARGET

static inline bool dc_simd_is_supported(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
    return true;
#endif
}

/* Bit i of the result is the high bit of byte i. */
DC_SIMD_INLINE uint32_t dc_simd_pack_mask(dc_u8x16 mask)
{
#if defined(__x86_64__)
    return (uint32_t)_mm_movemask_epi8((__m128i)mask);
#else
    /* The multiplication adds all bytes into the most significant one. */
    dc_u64x2 bits = (dc_u64x2)(mask > INT8_MAX) & 0x8040201008040201u;
    return (uint32_t)(bits[0] * 0x0101010101010101u >> 56 |
                      bits[1] * 0x0101010101010101u >> 56 << 8);
#endif
}

/* Bit i of the result is set if text[i] is `a` or `b`. Reads 64 bytes. */
DC_SIMD_INLINE uint64_t dc_simd_match_bytes(const char *text, char a, char b)
{
    uint64_t mask = 0;
#if defined(__x86_64__)
    typedef char char_x32 __attribute__((vector_size(32)));
#pragma GCC unroll 2
    for (size_t i = 0; i < 64; i += 32) {
        char_x32 bytes;
        memcpy(&bytes, text + i, sizeof bytes);
        mask |= (uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)((bytes == a) | (bytes == b)))
                << i;
    }
#else
#pragma GCC unroll 4
    for (size_t i = 0; i < 64; i += 16) {
        dc_u8x16 bytes = dc_simd_load(text + i);
        mask |=
            (uint64_t)dc_simd_pack_mask((dc_u8x16)((bytes == (uint8_t)a) | (bytes == (uint8_t)b)))
            << i;
    }
#endif
    return mask;
}

enum { DC_SIMD_ZERO_INDEX = 0x80 };

/* Matches 16 bytes, and selects the digits of an integer from them. */
typedef struct {
    dc_u8x16 min_bytes, byte_ranges; /* a byte matches from min_bytes to min_bytes + byte_ranges */
    dc_u8x16 digit_indices; /* from the most significant; DC_SIMD_ZERO_INDEX selects a zero */
} dc_digit_pattern;

/* Sets (*integers)[i] to the integer that patterns[i] selects from texts[i]. Returns false unless
 * all four match. Each step joins adjacent numbers, and so doubles their digit count. */
DC_SIMD_INLINE bool dc_simd_parse_integers(const dc_digit_pattern *const patterns[4],
                                           const char *const texts[4], dc_f64x4 *integers)
{
#if defined(__x86_64__)
#define JOIN_FIELD(field)                                                                          \
    _mm256_set_m128i((__m128i)patterns[i + 2]->field, (__m128i)patterns[i]->field)
    __m256i excess = _mm256_setzero_si256(), fours[2];
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++) {
        __m256i bytes =
            _mm256_set_m128i((__m128i)dc_simd_load(texts[i + 2]), (__m128i)dc_simd_load(texts[i]));
        __m256i digits = _mm256_sub_epi8(bytes, JOIN_FIELD(min_bytes));
        excess |= _mm256_subs_epu8(digits, JOIN_FIELD(byte_ranges));
        __m256i ones = _mm256_shuffle_epi8(digits, JOIN_FIELD(digit_indices));
        __m256i twos = _mm256_maddubs_epi16(ones, _mm256_set1_epi16(1 << 8 | 10));
        fours[i] = _mm256_madd_epi16(twos, _mm256_set1_epi32(1 << 16 | 100));
    }
#undef JOIN_FIELD
    __m256i eights = _mm256_madd_epi16(_mm256_packs_epi32(fours[0], fours[1]),
                                       _mm256_set1_epi32(1 << 16 | 10000));
    /* The double 2^52 + n has the integer n in its low bits. */
    const __m256d bias = _mm256_set1_pd(0x1p52);
    __m256d high = (__m256d)_mm256_blend_epi32(eights, (__m256i)bias, 0xaa) - bias;
    __m256d low = (__m256d)(_mm256_srli_epi64(eights, 32) | (__m256i)bias) - bias;
    *integers = high * 1e8 + low;
    return _mm256_testz_si256(excess, excess);
#else
    typedef uint16_t u16x8 __attribute__((vector_size(16)));
    typedef uint32_t u32x4 __attribute__((vector_size(16)));
    dc_u64x2 mismatches = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        dc_u8x16 digits = dc_simd_load(texts[i]) - patterns[i]->min_bytes, ones;
        dc_u8x16 indices = patterns[i]->digit_indices;
        mismatches |= (dc_u64x2)(digits > patterns[i]->byte_ranges);
#if defined(__aarch64__)
        ones = (dc_u8x16)vqtbl1q_u8((uint8x16_t)digits, (uint8x16_t)indices);
#else
        for (size_t lane = 0; lane < sizeof ones; lane++)
            ones[lane] = indices[lane] == DC_SIMD_ZERO_INDEX ? 0 : digits[indices[lane]];
#endif
        u16x8 twos = (u16x8)ones * (10 << 8 | 1) >> 8;
        dc_u64x2 fours = (dc_u64x2)((u32x4)twos * (100 << 16 | 1) >> 16);
        u32x4 eights = (u32x4)fours * 10000 + (u32x4)(fours >> 32);
        (*integers)[i] = (double)((int64_t)eights[0] * 100000000 + eights[2]);
    }
    return !dc_simd_has_any(mismatches);
#endif
}

#endif
