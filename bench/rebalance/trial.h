/* One run of `bench rebalance`: what it is to do, and what it saw. */
#pragma once

#include "bench/live/dataset.h"

enum trial_period {
    TRIAL_BEFORE,
    TRIAL_DURING,
    TRIAL_AFTER,
    TRIAL_PERIOD_COUNT,
};

struct rebalance_trial {
    struct cluster_config config;
    unsigned target_count;
    uint32_t joiner_weight;
    uint64_t rate;
    unsigned clients;

    struct dataset dataset;
    struct period periods[TRIAL_PERIOD_COUNT];
    /* As `status` and `add` or `remove` print them. */
    json_t *status_before;
    json_t *status_after;
    json_t *change;
};

/* report.c: the table, the charts and the settings, for a trial that has all of the above. */
void rebalance_report(const struct rebalance_trial *trial, struct bench_report *report);
