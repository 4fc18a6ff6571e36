/* The few facts about its own store that a node keeps in the log beside the keys. */
#pragma once

#include "base/error.h"
#include "base/node_set.h"

struct dynamo;

struct notes {
    /* Fellow replicas that this node has yet to copy from since it lost its data. It is in sync
     * once there are none. */
    struct node_set awaited;
    bool is_in_sync;
    /* The highest stamp of any record it has collected: a write must be stamped above it. */
    uint64_t collected_stamp;
    /* Everything stamped below this is dead. */
    uint64_t flush_stamp;
    /* While its clock only counts, it has given no SET a higher stamp than this. */
    uint64_t stamp_ceiling;
    /* Of the ring that `awaited` speaks of, and of the one that the hints are owed under. */
    uint64_t in_sync_serial;
    uint64_t holding_serial;
};

/* A store that has none is new, or has lost data. */
bool notes_exist(const struct dynamo *dynamo);
/* Both take in the hybrid clock's lead. */
bool notes_load(struct dynamo *dynamo, struct error *error);
void notes_save(struct dynamo *dynamo);
/* For the store's `dropping_note`. A flush holds whatever was lost, and no peer may know of it. */
void notes_keep_flush(void *context, struct slice dropped);
