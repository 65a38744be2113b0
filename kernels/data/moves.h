/* Loops that move many short runs of bytes, all of one size. A call to memcpy() would cost more
 * than such a run does, so each loop is instantiated for classes of sizes. */
#ifndef KERNELS_DATA_MOVES_H
#define KERNELS_DATA_MOVES_H

#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    LONGEST_SHORT_MOVE = 64
};

/* The unit is a constant. The size is the same constant, or else at most twice the unit, and then
 * two units overlap. A unit of 0 is for any size. */
typedef struct move {
    int64_t unit;
    int64_t size;
} move;

ALWAYS_INLINE void move_bytes(move m, char *target, const char *source)
{
    if (m.unit == 0) {
        memcpy(target, source, (size_t)m.size);
        return;
    }
    memcpy(target, source, (size_t)m.unit);
    if (!__builtin_constant_p(m.size)) {
        memcpy(target + m.size - m.unit, source + m.size - m.unit, (size_t)m.unit);
    } else if (m.size > m.unit) {
        memcpy(target + m.unit, source + m.unit, (size_t)(m.size - m.unit));
    }
}

/* It must be ALWAYS_INLINE. */
typedef void move_loop(move m, const void *job);

ALWAYS_INLINE void run_moves(move_loop *loop, int64_t size, const void *job)
{
    if (size == 4) {
        loop((move){4, 4}, job);
    } else if (size == 1) {
        loop((move){1, 1}, job);
    } else if (size == 2) {
        loop((move){2, 2}, job);
    } else if (size == 8) {
        loop((move){8, 8}, job);
    } else if (size == 3) {
        loop((move){2, 3}, job);
    } else if (size < 8) {
        loop((move){4, size}, job);
    } else if (size <= 16) {
        loop((move){8, size}, job);
    } else if (size <= 32) {
        loop((move){16, size}, job);
    } else if (size <= LONGEST_SHORT_MOVE) {
        loop((move){32, size}, job);
    } else {
        loop((move){0, size}, job);
    }
}

#endif
