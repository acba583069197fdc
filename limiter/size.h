#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MIB (UINT64_C(1) << 20)

// Reads "1073741824", "8192m", "8g", "8Gi" or "7.5G". All units are binary, as
// in HAMi.
bool parse_size(const char *text, uint64_t *bytes);

// Reads a whole number up to most.
bool parse_count(const char *text, unsigned most, unsigned *count);

static inline uint64_t saturating_add(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t saturating_subtract(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static inline uint64_t saturating_multiply(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return saturating_add(value, unit - 1) / unit * unit;
}

static inline uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most) {
    return larger(least, smaller(value, most));
}

// value * part / whole, which is 0 of nothing.
static inline uint64_t part_of(uint64_t value, uint64_t part, uint64_t whole) {
    return whole ? (uint64_t)((unsigned __int128)value * part / whole) : 0;
}
