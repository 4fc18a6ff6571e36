#include "bench/coordination/durations.h"

#include "base/duration.h"

#include <math.h>

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t durations_quantile_ns(duration_list *list, double share)
{
    ARRAY_SORT(list, compare);
    size_t rank = (size_t)ceil(share * (double)list->count);
    return list->items[rank > 0 ? rank - 1 : 0];
}

void durations_draw(duration_list *list, struct chart_series *series)
{
    ARRAY_SORT(list, compare);
    for (size_t i = 0; i < list->count; i++) {
        for (size_t below = i; below <= i + 1; below++) {
            chart_add_point(series, (double)list->items[i] / MILLISECOND,
                            100.0 * (double)below / (double)list->count);
        }
    }
}
