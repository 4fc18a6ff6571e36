/* The options of `bench ring`, and what they ask for. */
#pragma once

#include "bench/bench.h"
#include "bench/ring/keys.h"
#include "coord/ring/layout.h"

enum plan_option {
    PLAN_NODES,
    PLAN_PLACEMENT,
    PLAN_VNODES,
    PLAN_SEEDS,
    PLAN_CHANGE,
    PLAN_WEIGHTS,
    PLAN_WEIGHT,
    PLAN_KEYS_FILE,
    PLAN_KEYS_FORMAT,
    PLAN_DECIMAL,
    PLAN_OPTION_COUNT,
};

enum {
    PLAN_NODES_MAX = 10000,
    PLAN_VNODE_COUNTS_MAX = 32,
};

extern const struct option_spec plan_options[PLAN_OPTION_COUNT];

struct plan {
    enum ring_placement placements[RING_PLACEMENT_COUNT];
    size_t placement_count;
    unsigned vnode_counts[PLAN_VNODE_COUNTS_MAX]; /* rising */
    size_t vnode_count_count;
    uint64_t first_seed;
    uint64_t seed_count;
    unsigned replicas;

    /* Members are always 1 to some size, which starts here and changes in steps. */
    unsigned node_count;
    unsigned target_count;
    bool is_walk; /* to the target one node at a time, and back */
    /* Of every node that is ever a member. */
    uint32_t weights[2 * PLAN_NODES_MAX];

    struct keys_file keys_file; /* its path is null if there is none */
};

/* A failure is wrong usage. */
bool plan_read(const struct bench_call *call, struct plan *plan, struct error *error);

unsigned plan_step_count(const struct plan *plan);
/* How many members there are after this many steps. */
unsigned plan_size_after(const struct plan *plan, unsigned steps);
