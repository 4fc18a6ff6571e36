#include "node/dynamo/notes.h"

#include "node/dynamo/state.h"

/* It covers the layout of records and hints too. */
enum {
    NOTES_FORMAT = 1
};

static struct store_key notes_key(void)
{
    return (struct store_key){.bytes = slice_of_text("dynamo")};
}

void notes_save(struct dynamo *dynamo)
{
    dynamo->notes.filled = node_set_is_empty(&dynamo->notes.uncopied);
    struct buffer value = {0};
    codec_put_u8(&value, 0); /* no marks */
    codec_put_varint(&value, NOTES_FORMAT);
    node_set_encode(&value, &dynamo->notes.uncopied);
    codec_put_u64(&value, dynamo->notes.collected_stamp);
    codec_put_u64(&value, dynamo->purge.stamp);
    store_put(dynamo->store, STORE_NOTES, notes_key(), buffer_slice(&value));
    buffer_free(&value);
}

bool notes_load(struct dynamo *dynamo, struct error *error)
{
    struct store_entry entry;
    if (!store_get(dynamo->store, STORE_NOTES, notes_key(), &entry)) {
        if (!dynamo->options.founding) {
            dynamo->notes.uncopied = repair_partners(dynamo, dynamo->env->self);
        }
        notes_save(dynamo);
        return true;
    }
    struct reader in = codec_reader(slice_after(entry.value, 1));
    uint64_t format = codec_get_varint(&in);
    dynamo->notes.uncopied = node_set_decode(&in);
    dynamo->notes.filled = node_set_is_empty(&dynamo->notes.uncopied);
    dynamo->notes.collected_stamp = codec_get_u64(&in);
    dynamo->purge.stamp = codec_get_u64(&in);
    if (format != NOTES_FORMAT || !codec_finished(&in)) {
        return error_set(error,
                         "its log holds records of format %llu, and this program reads format %d; "
                         "use the release that wrote it",
                         (unsigned long long)format, NOTES_FORMAT);
    }
    hybrid_observe(&dynamo->clock, MAX(dynamo->notes.collected_stamp, dynamo->purge.stamp));
    return true;
}

void notes_copied_from(struct dynamo *dynamo, node_id peer)
{
    if (!node_set_has(&dynamo->notes.uncopied, peer)) {
        return;
    }
    node_set_remove(&dynamo->notes.uncopied, peer);
    notes_save(dynamo);
    if (dynamo->notes.filled) {
        env_log(dynamo->env, EVENT_NOTICE, "has copied its keys from every other home");
    }
}

bool notes_is_filled(const struct dynamo *dynamo, const struct node_set *uncopied,
                     const node_id *homes)
{
    for (unsigned i = 0; i < ring_replicas(dynamo->ring); i++) {
        if (node_set_has(uncopied, homes[i])) {
            return false;
        }
    }
    return true;
}
