/*
 * All that a node knows of one key: its live versions, and a dotted version vector that says which
 * others it has seen replaced. Records merge to the same result in any order.
 *
 * A DPUT's version has two names. Its dot comes from the replica that coordinated it, and is what
 * vectors cover. Its id comes from the node that took the request, and is shared by the copies that
 * a retry makes under other dots.
 *
 * A SET has no coordinator, and so no dot. Its id is the stamp that it was first given. In place of
 * the vector, the record keeps the highest stamp of a SET that was replaced, which kills all lower
 * ones. But a SET that was made while some node was out of reach may have rivals that it never met.
 * Its stamp kills only its own origin's.
 *
 * A key that has had an atomic command also holds what its replicas have promised and accepted: see
 * proposal.h. Which versions a reader sees is in visibility.h.
 */
#pragma once

#include "base/array.h"
#include "base/node_set.h"

/* A sequence is the node's incarnation, then a counter, so that none is ever used twice. */
enum {
    RECORD_COUNTER_BITS = 40
};

struct dot {
    node_id node;
    uint64_t sequence;
};

/*
 * One entry of the vector. A coordinator vouches only for its dots since `first`: it may have
 * forgotten earlier ones, by a restart or a handoff, while they live on elsewhere.
 */
struct span {
    node_id node;
    uint64_t first;
    uint64_t last;
};

enum {
    /* Added to the attempt of a write that has gone to a second coordinator. */
    VERSION_ATTEMPT_MOVED = 128
};

struct version {
    struct dot id;  /* for a SET, NODE_NONE and a stamp */
    struct dot dot; /* zeroed if it had no coordinator */
    uint64_t stamp;
    uint8_t attempt;  /* above 0, copies under other dots may exist */
    bool plain;       /* written by SET or an atomic command */
    bool was_cut_off; /* a sloppy SET whose origin did not reach every member */
    bool is_freed;    /* it had expired, or was hidden, and its value is gone from this copy */
    int64_t expires_ms;
    uint64_t expiry_stamp; /* of the EXPIRE or PERSIST that last changed it, or 0 */
    struct slice value;
};

/* Kills versions stamped at or below it: all of them for NODE_NONE, else the origin's plain ones.
 */
struct delete_before {
    node_id origin;
    uint64_t stamp;
};

/* Kills every copy of a write, under whatever dot it turns up. */
struct write_tombstone {
    struct dot id;
    node_id coordinator; /* who may drop it, or NODE_NONE if it stays until collection */
    uint64_t below;      /* if not 0, it spares a copy that is stamped this high */
};

/*
 * The outcome of all the atomic commands on a key so far. Their result is a plain version with the
 * stamp of the one that they read, so that no SET can fall between the two.
 */
struct proposal {
    uint64_t ballot;
    uint64_t
        result; /* a stamp that names the latest change: a new version's id, or new deadlines */
    struct dot value; /* the id of the version that it leaves; zeroed if it deleted */
    /* It supersedes the other plain versions stamped up to the first. Up to the second it also
     * supersedes those that may be asleep as hints: DPUTs', and those of SETs that were cut off. */
    uint64_t plain_through;
    uint64_t sloppy_through;
    struct slice replies; /* to the commands that may be sent again */
};

/* Most lists are short, and then need no allocation. */
#define RECORD_LIST(type, short_count)                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
        type short_items[short_count];                                                             \
    }

#define RECORD_PUSH(list, ...)                                                                     \
    do {                                                                                           \
        if ((list)->capacity == 0) {                                                               \
            (list)->items = (list)->short_items;                                                   \
            (list)->capacity = COUNT_OF((list)->short_items);                                      \
        } else if ((list)->count == (list)->capacity) {                                            \
            (list)->items = record_grow_list((list)->items, (list)->short_items,                   \
                                             (list)->capacity * sizeof(*(list)->short_items));     \
            (list)->capacity *= 2;                                                                 \
        }                                                                                          \
        (list)->items[(list)->count] = (__VA_ARGS__);                                              \
        (list)->count++;                                                                           \
    } while (0)

/* A zeroed record is blank. It points into itself, so it cannot be copied, and its values point
 * into what it was decoded or merged from. */
struct record {
    uint64_t latest;           /* the highest stamp of any change, deletes included */
    uint64_t replaced_through; /* kills the plain versions stamped at or below it */
    uint64_t promised;         /* the highest ballot */
    struct proposal accepted;
    RECORD_LIST(struct span, 8) spans;
    RECORD_LIST(struct delete_before, 16) deletes_before;
    RECORD_LIST(struct write_tombstone, 4) write_tombstones;
    RECORD_LIST(struct version, 2) versions; /* in order of id */
};

void record_init(struct record *record);

/* Declares a blank record, which is freed at the end of its block. */
#define RECORD(name)                                                                               \
    __attribute__((cleanup(record_free))) struct record name;                                      \
    record_init(&(name))

/* The store's marks, in an encoded record's first byte. */
enum record_mark {
    RECORD_MARK_LIVE, /* it has a value, though that may have expired */
    RECORD_MARK_UNTIDY,
    RECORD_MARK_EXPIRING, /* one with a deadline */
};

static inline int dot_compare(struct dot a, struct dot b)
{
    return a.node != b.node ? a.node - b.node
                            : (a.sequence > b.sequence) - (a.sequence < b.sequence);
}

static inline node_id stamp_origin(uint64_t stamp)
{
    return (node_id)(stamp & NODE_ID_MAX);
}

static inline bool version_has_dot(const struct version *version)
{
    return version->dot.node != NODE_NONE;
}

static inline bool version_is_result(const struct version *version, const struct proposal *proposal)
{
    return proposal->result != 0 &&
           (version->id.sequence == proposal->result || version->expiry_stamp == proposal->result);
}

static inline bool version_is_superseded(const struct version *version,
                                         const struct proposal *proposal)
{
    /* These may be asleep as hints, where no round can read them. */
    if ((!version->plain || version->was_cut_off) && version->stamp <= proposal->sloppy_through) {
        return true;
    }
    return version->plain && version->stamp <= proposal->plain_through &&
           !version_is_result(version, proposal) && dot_compare(version->id, proposal->value) != 0;
}

struct write_tombstone version_tombstone(const struct version *version);

/* For RECORD_PUSH. */
void *record_grow_list(void *items, const void *short_items, size_t bytes);

void record_clear(struct record *record);
void record_free(struct record *record);

void record_merge(struct record *out, const struct record *a, const struct record *b);

/* Sorts and trims the lists of a record that was built by hand. It must have no versions. */
void record_normalize(struct record *record);

/* Normalizes it, and drops the versions that its tombstones or its proposal kill. */
void record_drop_killed(struct record *record);

/* Adds a version in its place, or joins it with the copy that is there. */
void record_insert(struct record *record, const struct version *version);

/* Leaves one span for each node. Safe only once no older copy exists anywhere. */
void record_close_gaps(struct record *record);

/* Makes a blank record the tombstone of a DEL. */
void record_delete_before(struct record *record, uint64_t stamp);

/* Adds a DPUT's version, whose coordinator holds all its own dots since `first`. */
void record_write(struct record *record, const struct version *version, uint64_t first);

/* Gives the record of a SET or a DEL a higher stamp. */
void record_restamp(struct record *record, uint64_t stamp);

struct set_terms {
    uint64_t replaces_below; /* a stamp */
    /* None of the origin's SETs that were first stamped below this will be stamped again. */
    uint64_t over_below;
};

/* A SET that comes from its origin meets the versions that are held. It replaces the lower ones,
 * and a higher SET replaces it, so the order in which SETs arrive does not matter. */
void record_merge_set(struct record *out, const struct record *held, const struct record *set,
                      struct set_terms terms);

/* Once the record has merged that of the coordinator: see request/attempts.h. */
void record_drop_write_tombstones(struct record *record, node_id coordinator, struct span over);

/* Forgets everything stamped below `stamp`, but for what guards requests under way. */
void record_flush(struct record *record, uint64_t stamp);

/* Makes it a change that replaces the versions it had. */
void record_cover(struct record *record);

static inline bool record_is_blank(const struct record *record)
{
    return record->latest == 0;
}
