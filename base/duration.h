/* Time is a signed count of nanoseconds. This file names its units, and reads and writes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define NEVER INT64_MAX

/* Ten years: any sum of a few durations and a clock reading stays far from overflow. */
#define DURATION_MAX (87600 * HOUR)

/* Reads "250ms", "1.5s", "10m", "1h", "20us" or "0". False for anything else, or past the limit. */
bool duration_parse(const char *text, int64_t *duration_ns);

struct duration_text {
    char text[24];
};

/* Four significant digits in the largest unit that fits, such as "1.25s" or "-10m". */
struct duration_text duration_format(int64_t duration_ns);
