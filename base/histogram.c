/* A bucket is a floating-point number: a shift, and the leading bits of what is left. */
#include "base/histogram.h"

#include "base/minmax.h"

static unsigned bucket_of(int64_t latency, unsigned precision_bits, unsigned bucket_count)
{
    uint64_t value = (uint64_t)MAX(latency, 0);
    unsigned steps = 1U << precision_bits;
    unsigned shift = 63U - (unsigned)__builtin_clzll(value | steps) - precision_bits;
    return MIN(shift * steps + (unsigned)(value >> shift), bucket_count - 1);
}

static int64_t end_of(unsigned bucket, unsigned precision_bits)
{
    unsigned shift = MAX(bucket >> precision_bits, 1) - 1;
    return (int64_t)(bucket - (shift << precision_bits) + 1) << shift;
}

void histogram_add(struct histogram *histogram, int64_t latency_ns)
{
    histogram->buckets[bucket_of(latency_ns, HISTOGRAM_PRECISION_BITS, HISTOGRAM_BUCKETS)]++;
    histogram->count++;
    histogram->max_ns = MAX(histogram->max_ns, latency_ns);
}

int64_t histogram_quantile_ns(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen >= share * (double)histogram->count) {
            return MIN(end_of(bucket, HISTOGRAM_PRECISION_BITS) - 1, histogram->max_ns);
        }
    }
    return histogram->max_ns;
}

void coarse_histogram_add(struct coarse_histogram *histogram, int64_t latency_us, uint64_t count)
{
    histogram->buckets[bucket_of(latency_us, 1, COARSE_HISTOGRAM_BUCKETS)] += count;
    histogram->sum_us += (uint64_t)MAX(latency_us, 0) * count;
}

int64_t coarse_histogram_end_us(unsigned bucket)
{
    return end_of(bucket, 1);
}

double coarse_histogram_quantile_us(const struct coarse_histogram *histogram, double share)
{
    double wanted = 0;
    for (unsigned bucket = 0; bucket < COARSE_HISTOGRAM_BUCKETS; bucket++) {
        wanted += share * (double)histogram->buckets[bucket];
    }
    double begin_us = 0;
    for (unsigned bucket = 0; bucket < COARSE_HISTOGRAM_BUCKETS; bucket++) {
        double count = (double)histogram->buckets[bucket];
        double end_us = (double)coarse_histogram_end_us(bucket);
        if (count > 0 && wanted <= count) {
            return begin_us + (end_us - begin_us) * wanted / count;
        }
        wanted -= count;
        begin_us = end_us;
    }
    return -1;
}
