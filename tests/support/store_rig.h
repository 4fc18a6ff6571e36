/* One store on a simulated node, with numbered keys and values that tests can recognise. */
#pragma once

#include "node/store/store.h"
#include "sim/disk.h"

enum {
    STORE_RIG_NODE = 1
};

struct store_rig {
    struct sim_world *world;
    struct store_options options;
    struct store *store;   /* null while the node is dead */
    uint64_t told_durable; /* as `progressed` last saw them */
    int told_failure;
    unsigned warning_count; /* since the last start */
    struct error warning;   /* the last one */
    char key[16];
    struct buffer value;
};

/* The one rig, dead and with an empty disk. It lasts until the next call or the end of the test. */
struct store_rig *store_rig_create(uint64_t seed, bool sync, uint64_t slack_bytes);

/* Kills the node if it runs. False if the store then refuses to open. */
bool store_rig_restart(struct store_rig *rig);

/* Runs until every change is durable and the log is not being rewritten. */
void store_rig_settle(struct store_rig *rig);

/* Valid until the next call. Pairs of keys share a position. */
struct store_key store_rig_key(struct store_rig *rig, unsigned number);

/* Writes a value of at least 8 bytes that names `version`; version 0 removes the key. */
void store_rig_put(struct store_rig *rig, enum store_space space, unsigned key, uint32_t version,
                   size_t size);

/* The key's version, or 0. Fails the test if the value is not one that was written for it. */
uint32_t store_rig_get(struct store_rig *rig, enum store_space space, unsigned key);
