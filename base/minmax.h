/* MIN and MAX that evaluate each operand once. The C library's evaluate the winner twice, and a
 * clock that is read again says something else. */
#pragma once

#include <stdbool.h>
#include <sys/param.h> /* roundup, howmany, powerof2 */

#undef MIN
#undef MAX
#define MIN(a, b) EXTREME(a, <, b, __COUNTER__)
#define MAX(a, b) EXTREME(a, >, b, __COUNTER__)
#define EXTREME(a, order, b, unique) EXTREME_NAMED(a, order, b, unique)
#define EXTREME_NAMED(a, order, b, unique)                                                         \
    __extension__({                                                                                \
        __typeof__(true ? (a) : (b)) left_##unique = (a), right_##unique = (b);                    \
        left_##unique order right_##unique ? left_##unique : right_##unique;                       \
    })
