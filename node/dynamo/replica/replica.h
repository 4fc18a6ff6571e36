/* This node's own copy of a key, held as a replica or as a hint. */
#pragma once

#include "node/dynamo/replica/acks.h"

/* Some of one key's replicas. */
struct replica_list {
    unsigned count;
    node_id ids[RING_PREFERENCE_MAX];
};

/* A key's place on this node. `bytes` is valid until the store changes. */
struct copy {
    struct store_key key;
    const node_id *replicas;
    bool is_replica;
    struct slice bytes;       /* the stored record, which may be from before a flush */
    struct replica_list owed; /* for a hint */
};

/* What the parts above do when a copy is saved. */
struct replica_observer {
    /* Stores a hint, owed to `missed` too, or to every replica if that is empty. */
    void (*keep_hint)(struct dynamo *dynamo, const struct copy *copy, struct slice record,
                      const struct replica_list *missed);
    void (*saving)(struct dynamo *dynamo, const struct copy *copy, const struct record *record);
};

/* What a write does to a copy besides merging its record. A zeroed one does nothing more. */
struct write_news {
    struct replica_list missed; /* for `keep_hint` */
    node_id coordinator;        /* with `over`, for record_drop_write_tombstones */
    struct span over;
    struct set_terms set; /* for a SET from its origin */
};

void replica_create(struct dynamo *dynamo, struct replica_observer observer);
void replica_destroy(struct dynamo *dynamo);

/* The first does not look for its bytes. */
struct copy replica_place(const struct dynamo *dynamo, struct store_key key);
struct copy replica_find(const struct dynamo *dynamo, struct store_key key);

/* Decodes a record, leaving out what has been flushed. */
bool replica_decode(const struct dynamo *dynamo, struct record *record, struct slice bytes);

/* True if it is a replica of the key, and has all that the others had when it last lost data. */
bool replica_is_in_sync(const struct dynamo *dynamo, const struct copy *copy);
/* The same for any node that has yet to copy from `awaited`. */
bool replicas_are_in_sync(const struct ring *ring, const node_id *replicas,
                          const struct node_set *awaited);

/* False if a crash could still undo the key's latest change, or now and then another key's. */
bool replica_is_durable(const struct dynamo *dynamo, struct store_key key);

/* Another replica may still hold a record up to this stamp that this one has collected. */
uint64_t replica_forgotten_stamp(const struct dynamo *dynamo);

/* Replaces the copy, or with a blank record removes it. Returns the encoded record, valid until the
 * next save. `changed` may be null. */
struct slice replica_save(struct dynamo *dynamo, const struct copy *copy,
                          const struct record *record, const struct replica_list *missed,
                          bool *changed);

/* Merges an encoded record into the copy. False if it is malformed. */
bool replica_merge(struct dynamo *dynamo, const struct copy *copy, struct slice record,
                   const struct write_news *news, struct ack *ack, bool *changed);
/* Stores, as they are, records that are `record_is_plain_set` in a gap (store_find_gap) of one of
 * its arcs. */
void replica_fill_gap(struct dynamo *dynamo, struct store_entry *entries, size_t count);
/* As replica_merge, for a record from this node's own store. */
void replica_absorb(struct dynamo *dynamo, struct store_key key, struct slice record);

/* Frees the values that have surely expired. True if there were any. */
bool replica_free_expired(struct dynamo *dynamo, struct record *record);
/* No value with a later deadline is freed yet. */
int64_t replica_freeing_ms(const struct dynamo *dynamo);

/* A stored hint is the replicas that it is owed to, and a record. */
void replica_put_hint(struct dynamo *dynamo, struct store_key key, const struct replica_list *owed,
                      struct slice record);
struct slice replica_unpack_hint(struct slice value, struct replica_list *owed);

bool replica_list_has(const struct replica_list *list, node_id id);
void replica_list_encode(struct buffer *out, const struct replica_list *list);
void replica_list_decode(struct replica_list *list, struct reader *in);

/* The coordinator is not sent: it is the message's sender. A SET has no use for `over`. */
static inline void write_news_encode(struct buffer *out, const struct replica_list *missed,
                                     struct span over, struct set_terms set)
{
    replica_list_encode(out, missed);
    codec_put_u64(out, set.replaces_below);
    if (set.replaces_below != 0) {
        codec_put_u64(out, set.over_below);
    } else {
        wire_put_span(out, over);
    }
}

/* Into a zeroed one. */
static inline void write_news_decode(struct write_news *news, struct reader *in)
{
    replica_list_decode(&news->missed, in);
    news->set.replaces_below = codec_get_u64(in);
    if (news->set.replaces_below != 0) {
        news->set.over_below = codec_get_u64(in);
    } else {
        news->over = wire_get_span(in);
    }
}
