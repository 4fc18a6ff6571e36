#include "bench/live/zipf.h"

#include "base/memory.h"

#include <math.h>

struct zipf zipf_create(uint32_t count, double exponent)
{
    struct zipf zipf = {.count = count};
    if (exponent > 0) {
        zipf.running_totals = memory_zeroed(count, sizeof *zipf.running_totals);
        double total = 0;
        for (uint32_t i = 0; i < count; i++) {
            total += pow(i + 1, -exponent);
            zipf.running_totals[i] = total;
        }
    }
    return zipf;
}

void zipf_free(struct zipf *zipf)
{
    free(zipf->running_totals);
    zipf->running_totals = NULL;
}

uint32_t zipf_draw(const struct zipf *zipf, struct random *random)
{
    if (zipf->running_totals == NULL) {
        return (uint32_t)random_below(random, zipf->count);
    }
    uint32_t low = 0;
    uint32_t high = zipf->count - 1;
    double point = (double)random_next(random) * 0x1p-64 * zipf->running_totals[high];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (zipf->running_totals[middle] > point) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}
