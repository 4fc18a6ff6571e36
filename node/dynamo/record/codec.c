#include "node/dynamo/record/codec.h"

#include "base/env.h"
#include "node/dynamo/record/visibility.h"

/* The first byte, above the marks. */
enum {
    HAS_DELETES_BEFORE = 1 << 3,
    HAS_WRITE_TOMBSTONES = 1 << 4,
    HAS_FREED = 1 << 5, /* a byte after each version says whether it is freed */
    HAS_PROMISE = 1 << 6,
    /* The short layout, for one version with no dot, and what it has replaced. */
    IS_SHORT = 1 << 7,
    SHORT_WAS_CUT_OFF = 1 << 3,
    SHORT_HAS_DISTANCES = 1 << 4, /* its stamp or its id is below the latest */
    SHORT_HAS_EXPIRY = 1 << 5,
    SHORT_HAS_REPLACED = 1 << 6,
};

enum {
    VERSION_PLAIN = 1 << 0,
    VERSION_RETRIED = 1 << 1, /* or, with no dot, cut off */
    VERSION_HAS_EXPIRY = 1 << 2,
    VERSION_IS_OLDER = 1 << 3,
    /* Above these flags: the number, from 1, of the span that ends with its dot, or else 0. */
    VERSION_SPAN_SHIFT = 4,
    VERSION_SPAN_MAX = 15,
};

#define ANY_ORIGIN (NODE_ID_MAX + 1)
/* Added to a write tombstone's coordinator. */
#define TOMBSTONE_HAS_STAMP (2U << NODE_ID_BITS)
#define COUNTER_MAX ((UINT64_C(1) << RECORD_COUNTER_BITS) - 1)

static void put_dot(struct buffer *out, struct dot dot)
{
    codec_put_varint(out, dot.node);
    codec_put_varint(out, dot.sequence >> RECORD_COUNTER_BITS);
    codec_put_varint(out, dot.sequence & COUNTER_MAX);
}

static struct dot get_dot(struct reader *in)
{
    struct dot dot = {.node = node_id_decode(in)};
    dot.sequence = codec_get_bounded(in, (1 << ENV_INCARNATION_BITS) - 1) << RECORD_COUNTER_BITS;
    dot.sequence |= codec_get_bounded(in, COUNTER_MAX);
    return dot;
}

/* Stamps are stored as distances below the record's latest. */
static uint64_t get_stamp(struct reader *in, uint64_t latest)
{
    return latest - codec_get_bounded(in, latest);
}

static size_t span_ending_with(const struct record *record, struct dot dot)
{
    for (size_t i = 0; i < MIN(record->spans.count, VERSION_SPAN_MAX); i++) {
        if (record->spans.items[i].node == dot.node &&
            record->spans.items[i].last == dot.sequence) {
            return i + 1;
        }
    }
    return 0;
}

static bool has_expiry(const struct version *version)
{
    return version->expires_ms != 0 || version->expiry_stamp != 0;
}

static void put_version(struct buffer *out, const struct version *version, uint64_t latest,
                        size_t span)
{
    REQUIRE(version->stamp <= latest);
    REQUIRE_IF(version->is_freed, version->value.size == 0);
    codec_put_u8(out,
                 (uint8_t)((version->plain ? VERSION_PLAIN : 0) |
                           (version->attempt > 0 || version->was_cut_off ? VERSION_RETRIED : 0) |
                           (has_expiry(version) ? VERSION_HAS_EXPIRY : 0) |
                           (version->stamp != latest ? VERSION_IS_OLDER : 0) |
                           span << VERSION_SPAN_SHIFT));
    put_dot(out, version->id);
    if (span == 0) {
        put_dot(out, version->dot);
    }
    if (version->stamp != latest) {
        codec_put_varint(out, latest - version->stamp);
    }
    if (version->attempt > 0 && version_has_dot(version)) {
        codec_put_u8(out, version->attempt);
    }
    if (has_expiry(version)) {
        codec_put_varint(out, (uint64_t)version->expires_ms);
        codec_put_varint(out, version->expiry_stamp);
    }
    codec_put_bytes(out, version->value);
}

static struct version get_version(struct reader *in, uint64_t latest, const struct span *spans,
                                  size_t span_count)
{
    uint8_t flags = codec_get_u8(in);
    size_t span = flags >> VERSION_SPAN_SHIFT;
    struct version version = {.plain = (flags & VERSION_PLAIN) != 0};
    version.id = get_dot(in);
    if (span == 0) {
        version.dot = get_dot(in);
    } else if (span - 1 < span_count) {
        version.dot = (struct dot){spans[span - 1].node, spans[span - 1].last};
    } else {
        codec_fail(in);
    }
    version.stamp = (flags & VERSION_IS_OLDER) != 0 ? get_stamp(in, latest) : latest;
    version.was_cut_off = (flags & VERSION_RETRIED) != 0 && !version_has_dot(&version);
    if ((flags & VERSION_RETRIED) != 0 && version_has_dot(&version)) {
        version.attempt = codec_get_u8(in);
    }
    if ((flags & VERSION_HAS_EXPIRY) != 0) {
        version.expires_ms = (int64_t)codec_get_bounded(in, INT64_MAX);
        version.expiry_stamp = codec_get_bounded(in, latest);
    }
    version.value = codec_get_bytes(in);
    return version;
}

static uint8_t marks_of(bool is_live, bool is_untidy, bool is_expiring)
{
    return (uint8_t)(is_live << RECORD_MARK_LIVE | is_untidy << RECORD_MARK_UNTIDY |
                     is_expiring << RECORD_MARK_EXPIRING);
}

/* A record in the short layout. */
struct short_record {
    uint64_t latest;
    uint64_t replaced_through;
    struct version version;
};

static bool has_distances(const struct short_record *record)
{
    return record->version.stamp != record->latest || record->version.id.sequence != record->latest;
}

static void put_short(struct buffer *out, const struct short_record *record)
{
    const struct version *version = &record->version;
    codec_put_u8(out, (uint8_t)(marks_of(true, false, version->expires_ms != 0) | IS_SHORT |
                                (version->was_cut_off ? SHORT_WAS_CUT_OFF : 0) |
                                (has_distances(record) ? SHORT_HAS_DISTANCES : 0) |
                                (has_expiry(version) ? SHORT_HAS_EXPIRY : 0) |
                                (record->replaced_through != 0 ? SHORT_HAS_REPLACED : 0)));
    codec_put_u64(out, record->latest);
    if (record->replaced_through != 0) {
        /* Nearly always five bytes, so that an overwrite fits in place. */
        codec_put_u32(out, (uint32_t)(record->latest - record->replaced_through));
        codec_put_varint(out, (record->latest - record->replaced_through) >> 32);
    }
    if (has_distances(record)) {
        codec_put_varint(out, record->latest - version->stamp);
        codec_put_varint(out, record->latest - version->id.sequence);
    }
    if (has_expiry(version)) {
        codec_put_varint(out, (uint64_t)version->expires_ms);
        codec_put_varint(out, version->expiry_stamp);
    }
    buffer_append(out, version->value);
}

static bool get_short(struct short_record *record, struct slice bytes)
{
    struct reader in = codec_reader(bytes);
    uint8_t flags = codec_get_u8(&in);
    uint64_t latest = record->latest = codec_get_u64(&in);
    record->replaced_through = 0;
    if ((flags & SHORT_HAS_REPLACED) != 0) {
        uint64_t distance = codec_get_u32(&in);
        record->replaced_through = latest - (distance | codec_get_varint(&in) << 32);
    }
    struct version *version = &record->version;
    *version = (struct version){.id = {NODE_NONE, latest},
                                .stamp = latest,
                                .plain = true,
                                .was_cut_off = (flags & SHORT_WAS_CUT_OFF) != 0};
    if ((flags & SHORT_HAS_DISTANCES) != 0) {
        version->stamp = get_stamp(&in, latest);
        uint64_t id = get_stamp(&in, latest);
        /* Only the result of an atomic command is named after it was stamped. */
        version->id = (struct dot){id > version->stamp ? stamp_origin(id) : NODE_NONE, id};
    }
    if ((flags & SHORT_HAS_EXPIRY) != 0) {
        version->expires_ms = (int64_t)codec_get_bounded(&in, INT64_MAX);
        version->expiry_stamp = codec_get_bounded(&in, latest);
    }
    version->value = in.rest;
    return (flags & IS_SHORT) != 0 && !in.failed && record->replaced_through < version->stamp;
}

static bool is_short(const struct record *record)
{
    const struct version *version = record->versions.items;
    return record->versions.count == 1 && !version_has_dot(version) && !version->is_freed &&
           version->id.sequence <= record->latest && record->replaced_through < version->stamp &&
           record->spans.count + record->write_tombstones.count + record->deletes_before.count ==
               0 &&
           record->promised == 0;
}

struct slice record_encode_set_head(uint8_t room[RECORD_SET_HEAD_BYTES_MAX], uint64_t stamp,
                                    int64_t expires_ms, bool was_cut_off)
{
    struct buffer out = {room, 0, RECORD_SET_HEAD_BYTES_MAX};
    put_short(&out, &(struct short_record){stamp,
                                           0,
                                           {.id = {NODE_NONE, stamp},
                                            .stamp = stamp,
                                            .was_cut_off = was_cut_off,
                                            .expires_ms = expires_ms}});
    REQUIRE(out.data == room);
    return buffer_slice(&out);
}

static bool decode_short(struct record *record, struct slice bytes)
{
    struct short_record decoded;
    if (!get_short(&decoded, bytes)) {
        return false;
    }
    record->latest = decoded.latest;
    record->replaced_through = decoded.replaced_through;
    RECORD_PUSH(&record->versions, decoded.version);
    return true;
}

bool record_overwrite(struct buffer *out, struct slice held, struct slice set, uint64_t flush_stamp)
{
    struct short_record new;
    struct short_record old;
    if (!get_short(&new, set) || has_distances(&new) || new.replaced_through != 0 ||
        new.latest < flush_stamp) {
        return false;
    }
    if (held.size > 0 && (!get_short(&old, held) || old.latest >= new.latest ||
                          old.version.stamp < flush_stamp || old.version.was_cut_off)) {
        return false;
    }
    new.replaced_through = held.size > 0 ? old.version.stamp : 0;
    put_short(out, &new);
    return true;
}

bool record_is_plain_set(struct slice bytes, uint64_t flush_stamp)
{
    struct short_record record;
    return get_short(&record, bytes) && record.version.stamp >= flush_stamp &&
           (record.replaced_through == 0 || record.replaced_through >= flush_stamp) &&
           (bytes.data[0] & ~(SHORT_WAS_CUT_OFF | SHORT_HAS_DISTANCES | SHORT_HAS_REPLACED)) ==
               (marks_of(true, false, false) | IS_SHORT);
}

/* `replaced_through` is stored as the last of them, with an origin that no node has. */
static size_t count_deletes(const struct record *record)
{
    return record->deletes_before.count + (record->replaced_through != 0);
}

static uint8_t first_byte(const struct record *record)
{
    return (uint8_t)(marks_of(record_top(record, 0) != NULL, record_is_untidy(record),
                              record_next_expiry_ms(record) != INT64_MAX) |
                     (count_deletes(record) > 0 ? HAS_DELETES_BEFORE : 0) |
                     (record->write_tombstones.count > 0 ? HAS_WRITE_TOMBSTONES : 0) |
                     (record_has_freed_values(record) ? HAS_FREED : 0) |
                     (record->promised != 0 ? HAS_PROMISE : 0));
}

static void put_promise(struct buffer *out, const struct record *record)
{
    const struct proposal *accepted = &record->accepted;
    REQUIRE(accepted->ballot <= record->promised && record->promised <= record->latest);
    codec_put_varint(out, record->latest - record->promised);
    codec_put_varint(out, record->promised - accepted->ballot);
    codec_put_varint(out, record->latest - accepted->result);
    put_dot(out, accepted->value);
    codec_put_varint(out, accepted->plain_through);
    codec_put_varint(out, accepted->sloppy_through);
    codec_put_bytes(out, accepted->replies);
}

static void get_promise(struct reader *in, struct record *record)
{
    struct proposal *accepted = &record->accepted;
    record->promised = get_stamp(in, record->latest);
    accepted->ballot = get_stamp(in, record->promised);
    accepted->result = get_stamp(in, record->latest);
    accepted->value = get_dot(in);
    accepted->plain_through = codec_get_varint(in);
    accepted->sloppy_through = codec_get_varint(in);
    accepted->replies = codec_get_bytes(in);
}

void record_encode(struct buffer *out, const struct record *record)
{
    if (record_is_blank(record)) {
        return;
    }
    if (is_short(record)) {
        put_short(out, &(struct short_record){record->latest, record->replaced_through,
                                              record->versions.items[0]});
        return;
    }
    uint8_t flags = first_byte(record);
    codec_put_u8(out, flags);
    codec_put_u64(out, record->latest);
    if ((flags & HAS_PROMISE) != 0) {
        put_promise(out, record);
    }
    codec_put_varint(out, record->spans.count);
    ARRAY_FOREACH (span, &record->spans) {
        REQUIRE(span->first <= span->last);
        put_dot(out, (struct dot){span->node, span->first});
        codec_put_varint(out, span->last - span->first);
    }
    if (count_deletes(record) > 0) {
        codec_put_varint(out, count_deletes(record));
    }
    for (size_t i = 0; i < record->deletes_before.count; i++) {
        codec_put_varint(out, record->deletes_before.items[i].origin);
        codec_put_varint(out, record->latest - record->deletes_before.items[i].stamp);
    }
    if (record->replaced_through != 0) {
        codec_put_varint(out, ANY_ORIGIN);
        codec_put_varint(out, record->latest - record->replaced_through);
    }
    if (record->write_tombstones.count > 0) {
        codec_put_varint(out, record->write_tombstones.count);
    }
    ARRAY_FOREACH (tombstone, &record->write_tombstones) {
        put_dot(out, tombstone->id);
        codec_put_varint(out, tombstone->coordinator + 1U +
                                  (tombstone->below != 0 ? TOMBSTONE_HAS_STAMP : 0));
        if (tombstone->below != 0) {
            codec_put_varint(out, tombstone->below);
        }
    }
    for (size_t i = 0; i < record->versions.count; i++) {
        const struct version *version = &record->versions.items[i];
        REQUIRE_IF(i > 0, dot_compare(version[-1].id, version->id) < 0);
        put_version(out, version, record->latest, span_ending_with(record, version->dot));
        if ((flags & HAS_FREED) != 0) {
            codec_put_u8(out, version->is_freed);
        }
    }
}

static struct write_tombstone get_write_tombstone(struct reader *in)
{
    struct write_tombstone tombstone = {.id = get_dot(in)};
    /* Format 1 has 0 or 1 here, and names no coordinator. */
    uint64_t coordinator = codec_get_varint(in);
    if (coordinator >= TOMBSTONE_HAS_STAMP) {
        coordinator -= TOMBSTONE_HAS_STAMP;
        tombstone.below = codec_get_varint(in);
    }
    if (coordinator > NODE_ID_MAX + 1) {
        codec_fail(in);
    }
    tombstone.coordinator = (node_id)(MAX(coordinator, 1) - 1) & NODE_ID_MAX;
    return tombstone;
}

static void get_lists(struct reader *in, uint8_t flags, struct record *record)
{
    for (uint64_t left = codec_get_varint(in); left > 0 && !in->failed; left--) {
        struct dot first = get_dot(in);
        uint64_t last = first.sequence + codec_get_bounded(in, UINT64_MAX - first.sequence);
        RECORD_PUSH(&record->spans, (struct span){first.node, first.sequence, last});
    }
    uint64_t deletes_before = (flags & HAS_DELETES_BEFORE) != 0 ? codec_get_varint(in) : 0;
    for (; deletes_before > 0 && !in->failed; deletes_before--) {
        node_id origin = (node_id)codec_get_bounded(in, ANY_ORIGIN);
        uint64_t stamp = get_stamp(in, record->latest);
        if (origin == ANY_ORIGIN) {
            record->replaced_through = stamp;
        } else {
            RECORD_PUSH(&record->deletes_before, (struct delete_before){origin, stamp});
        }
    }
    uint64_t write_tombstones = (flags & HAS_WRITE_TOMBSTONES) != 0 ? codec_get_varint(in) : 0;
    for (; write_tombstones > 0 && !in->failed; write_tombstones--) {
        RECORD_PUSH(&record->write_tombstones, get_write_tombstone(in));
    }
}

bool record_decode(struct record *record, struct slice bytes)
{
    record_clear(record);
    if (bytes.size == 0) {
        return true;
    }
    if ((bytes.data[0] & IS_SHORT) != 0) {
        return decode_short(record, bytes);
    }
    struct reader in = codec_reader(bytes);
    uint8_t flags = codec_get_u8(&in);
    record->latest = codec_get_u64(&in);
    if ((flags & HAS_PROMISE) != 0) {
        get_promise(&in, record);
    }
    get_lists(&in, flags, record);
    while (in.rest.size > 0) {
        struct version version =
            get_version(&in, record->latest, record->spans.items, record->spans.count);
        version.is_freed = (flags & HAS_FREED) != 0 && codec_get_u8(&in) != 0;
        version.value.size = version.is_freed ? 0 : version.value.size;
        size_t count = record->versions.count;
        if (count > 0 && dot_compare(record->versions.items[count - 1].id, version.id) >= 0) {
            codec_fail(&in);
        }
        RECORD_PUSH(&record->versions, version);
    }
    if (in.failed || record_is_blank(record)) {
        record_clear(record);
        return false;
    }
    return true;
}

uint64_t record_latest_of(struct slice bytes)
{
    struct reader in = codec_reader(slice_after(bytes, 1));
    return codec_get_u64(&in);
}
