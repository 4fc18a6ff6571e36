/*
 * The replicated key-value store, as one node's clients see it. Any node takes any request.
 *
 * A request's slices must stay valid until its `done` runs. That happens exactly once, within
 * DYNAMO_DEADLINE_NS, unless the node is destroyed first, and may be before the call returns.
 */
#pragma once

#include "base/error.h"
#include "coord/membership/membership.h"
#include "coord/ring/plan.h"
#include "node/store/store.h"

#define DYNAMO_DEADLINE_NS (1900 * MILLISECOND)

enum {
    DYNAMO_KEY_BYTES_MAX = 64 << 10,
    DYNAMO_VALUE_BYTES_MAX = 16 << 20,
    /* A DPUT that would leave a key with more is refused. */
    DYNAMO_SIBLINGS_MAX = 1000,
    DYNAMO_SIBLING_BYTES_MAX = 64 << 20,
    /* Of all nodes together. Beyond it DYNAMO_DEADLINE_NS stretches. */
    DYNAMO_BYTES_IN_FLIGHT = 16 << 20,
};

struct median;
struct wall_clock;

struct dynamo_options {
    const struct plan *plan;  /* outlives the node; see dynamo_adopt */
    struct wall_clock *clock; /* for stamps */
    struct median *median;    /* for expiry */
    uint64_t identity;        /* of the cluster, so that no other's contexts are taken */
    /* Each is capped at the copies that a ring has. */
    unsigned read_quorum;
    unsigned write_quorum;
    bool sync; /* acknowledge after fdatasync */
    bool is_disposable;
    uint64_t slack_bytes;
    bool founding; /* the cluster has never served, so an empty store lacks nothing */
};

struct dynamo_sibling {
    struct slice value;
    int64_t expires_ms; /* on the median clock; 0 for never */
};

/* Valid until `done` returns. */
struct dynamo_result {
    /* Null, or a whole Redis error without its dash, such as "UNAVAILABLE 1 of 2 ...". */
    const char *error;
    /* A quorum of in-sync replicas answered. */
    bool had_strict_quorum;
    /* For reads: the live values, the one that GET returns first. None means nil. */
    const struct dynamo_sibling *siblings;
    size_t sibling_count;
    /* For `dynamo_read_versions`: printable. */
    struct slice context;
    /* For `dynamo_atomic`: the interpreter's. */
    struct slice reply;
    /* For `dynamo_delete`: it saw a live value. */
    bool existed;
    /* If not 0, nothing was done and nothing else is set: its read needs this `read_bytes_max`. */
    size_t needed_bytes;
    /* For `dynamo_expire`: likewise nothing was done, and only an atomic command can do it. */
    bool needs_consensus;
};

typedef void dynamo_done(void *context, const struct dynamo_result *result);

struct dynamo_strictness {
    bool is_strict;    /* it fails unless a strict quorum answers */
    node_id lock_node; /* whose lock made it so under --quorum auto, for the refusal to name */
};

struct dynamo_request {
    struct slice key;
    int64_t began_ns; /* now, or a moment ago */
    unsigned quorum;  /* from 1 to the number of replicas, or 0 for the cluster's R or W */
    struct dynamo_strictness strictness;
    size_t read_bytes_max; /* the largest record that it may fetch, or 0 for any */
    dynamo_done *done;
    void *context;
};

struct dynamo_counters {
    uint64_t reads;
    uint64_t writes;
    uint64_t forwarded_writes;
    uint64_t retried_writes;
    uint64_t sibling_reads;
    uint64_t unavailable;
    uint64_t read_repairs;
    uint64_t hints_stored;
    uint64_t hints_delivered;
    uint64_t keys_repaired; /* changed by handoff or anti-entropy */
    uint64_t repair_bytes;  /* sent by anti-entropy */
    uint64_t keys_collected;
    /* Received in bulk in the latest change of the ring, whether or not they were news. */
    uint64_t copies_moved;
    uint64_t bytes_moved;
};

/* How far this node has come with the plan in hand. */
struct dynamo_move {
    bool is_busy; /* with requests from an earlier phase, or with transfers that can proceed */
    bool needs_cleanup; /* keys that it is a replica of no more */
    /* The old replicas whose keys it has compared and has on disk; and those of them that were in
     * sync. */
    struct node_set verified;
    struct node_set verified_in_sync;
};

/* The writes that this node holds, and other replicas may lack, whether or not it reaches them. */
struct dynamo_backlog {
    struct node_set owed_to;
    int64_t since_ns;    /* in real time: it owes none from before this */
    unsigned low_quorum; /* the fewest copies that one of them needed, if below W; or 0 */
};

struct dynamo_status {
    uint64_t keys; /* live, and held as a replica */
    uint64_t tombstones;
    uint64_t hints;
    bool is_in_sync;
    uint64_t log_bytes;
    int disk_failure; /* an errno value while the log takes no writes, or 0 */
    /* Work that could proceed, or the store's first sync, is pending. */
    bool busy;
    /* When the oldest write still on its way to a replica began, or NEVER. */
    int64_t oldest_write_ns;
    struct dynamo_move move;
    struct dynamo_backlog backlog;
    struct dynamo_counters counters;
};

struct dynamo;

struct dynamo *dynamo_create(struct env *env, struct membership *membership,
                             const struct dynamo_options *options, struct error *error);
void dynamo_destroy(struct dynamo *dynamo);
/* The plan of its options has been replaced by a later one. */
void dynamo_adopt(struct dynamo *dynamo);
/* A probe has come from the peer, as several do each second. */
void dynamo_watch(struct dynamo *dynamo, node_id peer);
void dynamo_verify(const struct dynamo *dynamo);
/* Takes a message of any family that is about to be received, so that keys are fetched together. */
void dynamo_foresee(struct dynamo *dynamo, struct slice message);
struct dynamo_status dynamo_status(const struct dynamo *dynamo);

/* How much of its requests a node should have under way, and how much it has. */
size_t dynamo_share_bytes(const struct dynamo *dynamo);
void dynamo_set_bytes_in_flight(struct dynamo *dynamo, size_t bytes);
/* A request has succeeded while others wait for admission. */
void dynamo_note_progress(struct dynamo *dynamo);

/* True if a plain command is strict, and R and W are majorities. GET and SET are then linearizable
 * together with `dynamo_atomic`, which has to take the place of DEL and EXPIRE. */
bool dynamo_is_linearizable(const struct dynamo *dynamo, const struct dynamo_request *request);

/* GET */
void dynamo_read(struct dynamo *dynamo, const struct dynamo_request *request);
/* DGET */
void dynamo_read_versions(struct dynamo *dynamo, const struct dynamo_request *request);
/* PEEK: this node's copy alone. */
void dynamo_peek(struct dynamo *dynamo, const struct dynamo_request *request);
/* SET */
void dynamo_set(struct dynamo *dynamo, const struct dynamo_request *request, struct slice value,
                int64_t expires_ms);
/* DPUT */
void dynamo_put(struct dynamo *dynamo, const struct dynamo_request *request, struct slice context,
                struct slice value);
/* DEL */
void dynamo_delete(struct dynamo *dynamo, const struct dynamo_request *request);
/* DDEL */
void dynamo_delete_versions(struct dynamo *dynamo, const struct dynamo_request *request,
                            struct slice context);

/* A key as an atomic command sees it. */
struct dynamo_value {
    bool exists;
    struct slice bytes;
    int64_t expires_ms; /* 0 for never */
    /* For WATCH. It is given the first, and any write, delete or expiry puts that out of range. */
    uint64_t first_tag;
    uint64_t last_tag;
    /* Set by the interpreter. INCR costs about 10 steps. A DEL, even of nothing, also deletes the
     * sloppy writes that no replica has yet heard of. */
    uint32_t cost;
    bool has_run_del;
};

/* Runs `command` at one of the key's replicas, perhaps more than once, so it has no effect but on
 * `value` and on `reply`, which it appends to. True if it changed `value`, whose new bytes must
 * stay valid until the next call. If it changed only the deadline, it leaves `bytes` alone. */
typedef bool dynamo_interpreter(void *context, struct slice key, struct slice command,
                                int64_t now_ms, struct dynamo_value *value, struct buffer *reply);

void dynamo_set_interpreter(struct dynamo *dynamo, dynamo_interpreter *interpret, void *context);
/* Linearizable, and always strict. `command` is not empty, and only the interpreter reads it. */
void dynamo_atomic(struct dynamo *dynamo, const struct dynamo_request *request,
                   struct slice command);

enum dynamo_condition {
    DYNAMO_IF_PERSISTENT = 1 << 0,
    DYNAMO_IF_EXPIRING = 1 << 1,
    DYNAMO_IF_LATER = 1 << 2,
    DYNAMO_IF_SOONER = 1 << 3,
};

/* EXPIRE, or with `expires_ms` 0, PERSIST. `existed` says whether anything was changed. */
void dynamo_expire(struct dynamo *dynamo, const struct dynamo_request *request, int64_t expires_ms,
                   unsigned conditions);

/*
 * Requests over the whole cluster. They fail rather than answer in part. The deadline applies to
 * each of their steps, and `done` never runs before the call returns.
 */

/* Valid until `done` returns. */
struct dynamo_listing {
    const char *error;
    uint64_t count;           /* of live keys: in the cluster, or for a scan, in `keys` */
    const struct slice *keys; /* for a scan */
    uint64_t cursor;          /* where the scan goes on, or 0 at its end; below 2^53 */
};

typedef void dynamo_listing_done(void *context, const struct dynamo_listing *listing);

/* SCAN: those of about `wanted` keys that match a glob, which is no longer than a key may be. A key
 * that lives through a scan is listed once. */
void dynamo_scan(struct dynamo *dynamo, uint64_t cursor, uint64_t wanted, struct slice pattern,
                 dynamo_listing_done *done, void *context);
/* DBSIZE */
void dynamo_count(struct dynamo *dynamo, dynamo_listing_done *done, void *context);
/* FLUSHALL: needs every member. */
void dynamo_flush(struct dynamo *dynamo, dynamo_listing_done *done, void *context);

/* RINGTALLY: takes the first and last positions of some ranges, and for as many as fit in one turn
 * appends three varints: the copies, their bytes, and where to go on, or 0 at the range's end. */
void dynamo_tally(const struct dynamo *dynamo, struct slice ranges, struct buffer *out);

/* OWNERS: `dynamo_replica_count` ids. */
const node_id *dynamo_preference_list(struct dynamo *dynamo, struct slice key);
unsigned dynamo_replica_count(const struct dynamo *dynamo);

extern const struct route dynamo_routes[];
