/* Leap seconds, as announced to every node. A zeroed one is none. */
#pragma once

#include "base/duration.h"

struct leap {
    int64_t earlier_ns; /* what the leaps before this one have added to the time */
    int64_t change_ns;  /* what this one adds: an inserted second sets clocks back */
    int64_t start_ns;   /* in real monotonic time */
    int64_t smear_ns;
};

/* What to add to a clock that knows nothing of leaps. It changes evenly during the smear. */
static inline int64_t leap_offset_at(const struct leap *leap, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - leap->start_ns;
    if (elapsed_ns <= 0) {
        return leap->earlier_ns;
    }
    if (elapsed_ns >= leap->smear_ns) {
        return leap->earlier_ns + leap->change_ns;
    }
    return leap->earlier_ns + (int64_t)((__int128)leap->change_ns * elapsed_ns / leap->smear_ns);
}
