#include "node/dynamo/replica/replica.h"

enum {
    /* Nodes' estimates of the median clock differ a little. */
    EXPIRY_GRACE_MS = 1000,
    CHANGE_SLOTS = 512,
};

struct replica {
    struct replica_observer observer;
    struct buffer saved;                 /* the record that was saved last */
    uint64_t recovered;                  /* the store's latest change when it opened */
    uint64_t last_changes[CHANGE_SLOTS]; /* by position */
};

bool replica_list_has(const struct replica_list *list, node_id id)
{
    for (unsigned i = 0; i < list->count; i++) {
        if (list->ids[i] == id) {
            return true;
        }
    }
    return false;
}

void replica_list_encode(struct buffer *out, const struct replica_list *list)
{
    codec_put_varint(out, list->count);
    for (unsigned i = 0; i < list->count; i++) {
        codec_put_varint(out, list->ids[i]);
    }
}

void replica_list_decode(struct replica_list *list, struct reader *in)
{
    list->count = (unsigned)codec_get_bounded(in, RING_PREFERENCE_MAX);
    for (unsigned i = 0; i < list->count; i++) {
        list->ids[i] = node_id_decode(in);
    }
}

void replica_put_hint(struct dynamo *dynamo, struct store_key key, const struct replica_list *owed,
                      struct slice record)
{
    REQUIRE(record.size > 0);
    struct buffer value = {0};
    codec_put_u8(&value, owed->count > 0 ? record.data[0] & 1 << RECORD_MARK_EXPIRING : 0);
    replica_list_encode(&value, owed);
    buffer_append(&value, record);
    store_put(dynamo->store, STORE_HINTS, key, buffer_slice(&value));
    buffer_free(&value);
}

struct slice replica_unpack_hint(struct slice value, struct replica_list *owed)
{
    struct reader in = codec_reader(slice_after(value, 1));
    replica_list_decode(owed, &in);
    return in.rest;
}

static bool observe_stamp(void *context, const struct store_entry *entry)
{
    hybrid_observe(context, record_latest_of(entry->value));
    return true;
}

void replica_create(struct dynamo *dynamo, struct replica_observer observer)
{
    dynamo->replica = memory_zeroed(1, sizeof *dynamo->replica);
    dynamo->replica->observer = observer;
    dynamo->replica->recovered = store_latest(dynamo->store);
    store_walk(dynamo->store, STORE_KEYS, STORE_EVERYTHING, 0, observe_stamp, &dynamo->clock);
}

void replica_destroy(struct dynamo *dynamo)
{
    buffer_free(&dynamo->replica->saved);
    free(dynamo->replica);
}

struct copy replica_place(const struct dynamo *dynamo, struct store_key key)
{
    struct copy copy = {.key = key, .replicas = ring_preference_list(dynamo->ring, key.position)};
    copy.is_replica = ring_is_replica(dynamo->ring, copy.replicas, dynamo->env->self);
    return copy;
}

struct copy replica_find(const struct dynamo *dynamo, struct store_key key)
{
    struct copy copy = replica_place(dynamo, key);
    struct store_entry entry;
    if (store_get(dynamo->store, copy.is_replica ? STORE_KEYS : STORE_HINTS, key, &entry)) {
        copy.bytes = copy.is_replica ? entry.value : replica_unpack_hint(entry.value, &copy.owed);
    }
    return copy;
}

bool replica_decode(const struct dynamo *dynamo, struct record *record, struct slice bytes)
{
    bool decoded = record_decode(record, bytes);
    record_flush(record, dynamo->notes.flush_stamp);
    return decoded;
}

bool replicas_are_in_sync(const struct ring *ring, const node_id *replicas,
                          const struct node_set *awaited)
{
    for (unsigned i = 0; i < ring_replica_count(ring); i++) {
        if (node_set_has(awaited, replicas[i])) {
            return false;
        }
    }
    return true;
}

/* True if this node holds the key only for a ring that is not ready yet. */
static bool is_gaining(const struct dynamo *dynamo, uint64_t position)
{
    const struct plan *plan = dynamo->plan;
    return plan->overlay != NULL && plan->phase < PLAN_READY &&
           !ring_is_replica(plan->ring, ring_preference_list(plan->ring, position),
                            dynamo->env->self);
}

bool replica_is_in_sync(const struct dynamo *dynamo, const struct copy *copy)
{
    return copy->is_replica && !is_gaining(dynamo, copy->key.position) &&
           (dynamo->notes.is_in_sync ||
            replicas_are_in_sync(dynamo->ring, copy->replicas, &dynamo->notes.awaited));
}

bool replica_is_durable(const struct dynamo *dynamo, struct store_key key)
{
    const struct replica *replica = dynamo->replica;
    return store_durable(dynamo->store) >=
           MAX(replica->recovered, replica->last_changes[key.position % CHANGE_SLOTS]);
}

uint64_t replica_forgotten_stamp(const struct dynamo *dynamo)
{
    return MAX(dynamo->notes.collected_stamp, dynamo->notes.flush_stamp);
}

static void store_saved(struct dynamo *dynamo, const struct copy *copy, bool differs,
                        const struct replica_list *missed)
{
    struct slice bytes = buffer_slice(&dynamo->replica->saved);
    REQUIRE_IF(copy->is_replica, copy->owed.count == 0);
    if (!copy->is_replica) {
        dynamo->replica->observer.keep_hint(dynamo, copy, bytes, missed);
    } else if (differs && bytes.size == 0) {
        store_remove(dynamo->store, STORE_KEYS, copy->key);
    } else if (differs) {
        store_put(dynamo->store, STORE_KEYS, copy->key, bytes);
    }
    if (differs) {
        dynamo->replica->last_changes[copy->key.position % CHANGE_SLOTS] =
            store_latest(dynamo->store);
    }
}

struct slice replica_save(struct dynamo *dynamo, const struct copy *copy,
                          const struct record *record, const struct replica_list *missed,
                          bool *changed)
{
    struct replica *replica = dynamo->replica;
    buffer_clear(&replica->saved);
    record_encode(&replica->saved, record);
    struct slice bytes = buffer_slice(&replica->saved);
    hybrid_observe(&dynamo->clock, record->latest);
    bool differs = !slice_equal(bytes, copy->bytes);
    if (differs && bytes.size > 0) {
        replica->observer.saving(dynamo, copy, record);
    }
    store_saved(dynamo, copy, differs, missed);
    if (changed != NULL) {
        *changed = differs;
    }
    return bytes;
}

int64_t replica_freeing_ms(const struct dynamo *dynamo)
{
    return dynamo_expiry_now_ms(dynamo) - EXPIRY_GRACE_MS;
}

bool replica_free_expired(struct dynamo *dynamo, struct record *record)
{
    return median_is_sure(dynamo->options.median) &&
           record_free_values(record, replica_freeing_ms(dynamo));
}

/* Nearly every write is a SET after a SET, which needs no decoding. */
static bool overwrite(struct dynamo *dynamo, const struct copy *copy, struct slice set,
                      const struct replica_list *missed)
{
    struct buffer *saved = &dynamo->replica->saved;
    buffer_clear(saved);
    if (!record_overwrite(saved, copy->bytes, set, dynamo->notes.flush_stamp)) {
        return false;
    }
    hybrid_observe(&dynamo->clock, record_latest_of(set));
    if ((saved->data[0] & 1 << RECORD_MARK_EXPIRING) != 0) {
        RECORD(record);
        record_decode(&record, buffer_slice(saved));
        dynamo->replica->observer.saving(dynamo, copy, &record);
    }
    store_saved(dynamo, copy, true, missed);
    return true;
}

static bool merge(struct dynamo *dynamo, const struct copy *copy, struct slice record,
                  const struct write_news *news, struct ack *ack, bool *changed)
{
    RECORD(incoming);
    RECORD(held);
    RECORD(merged);
    if (!replica_decode(dynamo, &incoming, record)) {
        return false;
    }
    replica_decode(dynamo, &held, copy->bytes);
    ack->promised = held.promised;
    if (news->set.replaces_below != 0 && incoming.versions.count == 1) {
        record_merge_set(&merged, &held, &incoming, news->set);
    } else {
        record_merge(&merged, &held, &incoming);
    }
    REQUIRE(merged.latest >= held.latest && merged.promised >= held.promised);
    record_drop_write_tombstones(&merged, news->coordinator, news->over);
    /* Or replicas that free a value at different times would hand it back to each other. */
    if (record_has_freed_values(&held)) {
        replica_free_expired(dynamo, &merged);
    }
    replica_save(dynamo, copy, &merged, &news->missed, changed);
    return true;
}

bool replica_merge(struct dynamo *dynamo, const struct copy *copy, struct slice record,
                   const struct write_news *news, struct ack *ack, bool *changed)
{
    *ack =
        (struct ack){.highest = MAX(record_latest_of(copy->bytes), replica_forgotten_stamp(dynamo)),
                     .is_in_sync = replica_is_in_sync(dynamo, copy)};
    *changed = news->set.replaces_below != 0 && overwrite(dynamo, copy, record, &news->missed);
    return *changed || merge(dynamo, copy, record, news, ack, changed);
}

void replica_fill_gap(struct dynamo *dynamo, struct store_entry *entries, size_t count)
{
    store_fill_gap(dynamo->store, STORE_KEYS, entries, count);
    uint64_t change = store_latest(dynamo->store);
    for (size_t i = 0; i < count; i++) {
        hybrid_observe(&dynamo->clock, record_latest_of(entries[i].value));
        dynamo->replica->last_changes[entries[i].key.position % CHANGE_SLOTS] = change;
    }
}

void replica_absorb(struct dynamo *dynamo, struct store_key key, struct slice record)
{
    struct copy copy = replica_find(dynamo, key);
    replica_merge(dynamo, &copy, record, &(struct write_news){0}, &(struct ack){0}, &(bool){false});
}
