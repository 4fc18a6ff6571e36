/*
 * What must outlast a leader: the fence ceiling, who may grant locks, and the long leases. A leader
 * changes it and records each change with a majority. The next leader takes the newest ledger among
 * those who elect it, which holds everything that was recorded.
 */
#pragma once

#include "base/env.h"
#include "base/table.h"

/* A fence is a lap followed by a node id, and stays below 2^53. */
#define LEDGER_CEILING_MAX (UINT64_C(1) << (53 - NODE_ID_BITS))

struct ledger_version {
    uint64_t epoch;
    uint64_t index;
};

struct ledger_lease {
    struct table_entry entry; /* its key is the lock's name */
    uint64_t fence;
    /* Counted from when this node heard of it, or started, so never sooner than the truth. */
    int64_t until_ns;
    uint8_t name[];
};

/* A zeroed ledger is empty. */
struct ledger {
    struct ledger_version version;
    uint64_t ceiling; /* no round of fences has had this number, or a higher one */
    node_id leader;   /* the last to give permits; it granted nothing itself once out of office */
    int64_t slowness; /* the most under which a running grant may have been made; 0 counts as 1 */
    struct node_set grantors;
    uint32_t grantor_incarnations[NODE_ID_MAX + 1];
    struct table leases;
};

void ledger_clear(struct ledger *ledger);
int ledger_version_compare(struct ledger_version a, struct ledger_version b);
void ledger_put_version(struct buffer *out, struct ledger_version version);
struct ledger_version ledger_get_version(struct reader *in);

struct ledger_lease *ledger_find(const struct ledger *ledger, struct slice name);

/* Each appends one change to a list of them. */
void ledger_put_ceiling(struct buffer *changes, uint64_t ceiling);
void ledger_put_leader(struct buffer *changes, node_id id);
void ledger_put_slowness(struct buffer *changes, int64_t slowness);
/* Incarnation 0 removes it. */
void ledger_put_grantor(struct buffer *changes, node_id id, uint32_t incarnation);
/* Fence 0 removes it. */
void ledger_put_lease(struct buffer *changes, const struct env *env, struct slice name,
                      uint64_t fence, int64_t remaining_ns);
/* Changes that turn any ledger into this one. */
void ledger_put_all(struct buffer *changes, struct env *env, const struct ledger *ledger);

/* False, changing nothing, if they are malformed. It leaves the version alone. */
bool ledger_apply(struct ledger *ledger, struct env *env, struct slice changes);
