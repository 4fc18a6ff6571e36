#include "node/dynamo/replica/local.h"

/* It covers the layout of records and hints too. */
enum {
    NOTES_FORMAT = 2
};

/* Empty if there is none. */
static struct slice find_saved(const struct dynamo *dynamo, struct store_key *key)
{
    *key = (struct store_key){.bytes = slice_of_text("dynamo")};
    struct store_entry entry;
    return store_get(dynamo->store, STORE_NOTES, *key, &entry) ? entry.value : slice_of_text("");
}

bool notes_exist(const struct dynamo *dynamo)
{
    return find_saved(dynamo, &(struct store_key){0}).size > 0;
}

void notes_save(struct dynamo *dynamo)
{
    struct notes *notes = &dynamo->notes;
    REQUIRE(!node_set_has(&notes->awaited, dynamo->env->self));
    notes->is_in_sync = node_set_is_empty(&notes->awaited);
    struct buffer value = {0};
    codec_put_u8(&value, 0); /* no marks */
    codec_put_varint(&value, NOTES_FORMAT);
    node_set_encode(&value, &notes->awaited);
    codec_put_u64(&value, notes->collected_stamp);
    codec_put_u64(&value, notes->flush_stamp);
    codec_put_varint(&value, notes->in_sync_serial);
    codec_put_varint(&value, notes->holding_serial);
    codec_put_varint(&value, dynamo->clock.lead_us);
    codec_put_varint(&value, notes->stamp_ceiling);
    struct store_key key;
    if (!slice_equal(find_saved(dynamo, &key), buffer_slice(&value))) {
        store_put(dynamo->store, STORE_NOTES, key, buffer_slice(&value));
    }
    buffer_free(&value);
}

static bool decode(struct notes *notes, uint64_t *lead_us, struct slice saved, struct error *error)
{
    struct reader in = codec_reader(slice_after(saved, 1));
    uint64_t format = codec_get_varint(&in);
    notes->awaited = node_set_decode(&in);
    notes->collected_stamp = codec_get_u64(&in);
    notes->flush_stamp = codec_get_u64(&in);
    notes->in_sync_serial = codec_get_varint(&in);
    notes->holding_serial = codec_get_varint(&in);
    *lead_us = format > 1 ? codec_get_bounded(&in, HYBRID_LEAD_MAX_US) : 0;
    notes->stamp_ceiling = format > 1 ? codec_get_varint(&in) : 0;
    return (format >= 1 && format <= NOTES_FORMAT && codec_finished(&in)) ||
           error_set(error,
                     "its log holds records of format %llu, and this program reads formats 1 to "
                     "%d; use the release that wrote it",
                     (unsigned long long)format, NOTES_FORMAT);
}

bool notes_load(struct dynamo *dynamo, struct error *error)
{
    struct notes *notes = &dynamo->notes;
    if (!decode(notes, &dynamo->clock.lead_us, find_saved(dynamo, &(struct store_key){0}), error)) {
        return false;
    }
    node_set_remove(&notes->awaited, dynamo->env->self);
    notes->is_in_sync = node_set_is_empty(&notes->awaited);
    hybrid_observe(&dynamo->clock,
                   MAX(notes->stamp_ceiling, MAX(notes->collected_stamp, notes->flush_stamp)));
    return true;
}

void notes_keep_flush(void *context, struct slice dropped)
{
    struct dynamo *dynamo = context;
    struct notes notes;
    uint64_t lead_us;
    struct error error;
    if (decode(&notes, &lead_us, dropped, &error)) {
        dynamo->notes.flush_stamp = notes.flush_stamp;
        dynamo->clock.lead_us = lead_us;
        hybrid_observe(&dynamo->clock, notes.flush_stamp);
    }
}
