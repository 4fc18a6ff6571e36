#include "node/dynamo/record/visibility.h"

#include "base/require.h"

bool version_is_later(const struct version *a, const struct version *b)
{
    return a->stamp != b->stamp ? a->stamp > b->stamp : dot_compare(a->id, b->id) > 0;
}

static bool has_expired(const struct version *version, int64_t wall_ms)
{
    return version->is_freed || (version->expires_ms != 0 && version->expires_ms < wall_ms);
}

/* What a reader sees at one time. */
struct reader_time {
    int64_t wall_ms;
    const struct proposal *accepted;
    struct version hider; /* zeroed if there is none */
    /* From the first stamps of the SETs that were stamped again, to their second. */
    uint64_t passed_above;
    uint64_t passed_below;
};

static struct reader_time reader_time_of(const struct record *record, int64_t wall_ms)
{
    struct reader_time now = {
        .wall_ms = wall_ms, .accepted = &record->accepted, .passed_above = UINT64_MAX};
    ARRAY_FOREACH (version, &record->versions) {
        if (version->id.node == NODE_NONE && version->stamp > version->id.sequence) {
            now.passed_above = MIN(now.passed_above, version->id.sequence);
            now.passed_below = MAX(now.passed_below, version->stamp);
        }
        if (version->expires_ms != 0 && version->expiry_stamp == 0 &&
            has_expired(version, wall_ms) && !version_is_superseded(version, now.accepted) &&
            version_is_later(version, &now.hider)) {
            now.hider = *version;
        }
    }
    return now;
}

static bool is_passed(const struct reader_time *now, const struct version *version)
{
    return version->stamp > now->passed_above && version->stamp < now->passed_below;
}

static bool is_over(const struct reader_time *now, const struct version *version)
{
    return has_expired(version, now->wall_ms) || version_is_superseded(version, now->accepted) ||
           !version_is_later(version, &now->hider);
}

static bool is_seen(const struct reader_time *now, const struct version *version)
{
    return !is_over(now, version) && !is_passed(now, version);
}

uint64_t record_hidden_through(const struct record *record, int64_t wall_ms)
{
    return reader_time_of(record, wall_ms).hider.stamp;
}

/* A write that is hidden only by its stamp may yet be stamped again, so only this copy of it is
 * covered: by its dot, or by that stamp. But a retried DPUT may have a copy asleep, which would
 * show once the SET that hides it is replaced. */
void record_put_seen(struct record *covered, const struct record *record, int64_t wall_ms)
{
    struct reader_time now = reader_time_of(record, wall_ms);
    covered->latest = record->latest;
    ARRAY_FOREACH (span, &record->spans) {
        RECORD_PUSH(&covered->spans, *span);
    }
    ARRAY_FOREACH (version, &record->versions) {
        bool is_hidden = is_passed(&now, version) || version_is_later(&now.hider, version);
        if (is_hidden && version->id.node == NODE_NONE) {
            RECORD_PUSH(&covered->deletes_before,
                        (struct delete_before){stamp_origin(version->stamp), version->stamp});
        } else if (version->plain || !(version_is_superseded(version, now.accepted) ||
                                       (is_hidden && version->attempt == 0))) {
            struct write_tombstone tombstone = version_tombstone(version);
            tombstone.below = is_hidden && !version->plain ? version->stamp + 1 : 0;
            RECORD_PUSH(&covered->write_tombstones, tombstone);
        }
    }
    record_normalize(covered);
}

void record_drop_unseen(struct record *record, int64_t wall_ms)
{
    struct reader_time now = reader_time_of(record, wall_ms);
    ARRAY_KEEP_IF(item, &record->versions, is_seen(&now, item));
}

bool record_free_values(struct record *record, int64_t wall_ms)
{
    struct reader_time now = reader_time_of(record, wall_ms);
    bool has_freed = false;
    ARRAY_FOREACH (version, &record->versions) {
        if (!version->is_freed && is_over(&now, version)) {
            version->is_freed = has_freed = true;
            version->value.size = 0;
        }
    }
    return has_freed;
}

bool record_has_freed_values(const struct record *record)
{
    for (size_t i = 0; i < record->versions.count; i++) {
        if (record->versions.items[i].is_freed) {
            return true;
        }
    }
    return false;
}

int64_t record_next_expiry_ms(const struct record *record)
{
    int64_t next_ms = INT64_MAX;
    ARRAY_FOREACH (version, &record->versions) {
        if (version->expires_ms != 0 && !version->is_freed) {
            next_ms = MIN(next_ms, version->expires_ms);
        }
    }
    return next_ms;
}

static void set_expiry(struct record *record, struct reader_time now, int64_t expires_ms)
{
    ARRAY_FOREACH (version, &record->versions) {
        REQUIRE(version->expiry_stamp < record->latest);
        if (!is_over(&now, version)) {
            version->expires_ms = expires_ms;
            version->expiry_stamp = record->latest;
        }
    }
}

void record_set_expiry(struct record *record, int64_t wall_ms, int64_t expires_ms)
{
    set_expiry(record, reader_time_of(record, wall_ms), expires_ms);
}

bool record_set_expiry_without_proposal(struct record *record, int64_t wall_ms, int64_t expires_ms)
{
    /* With no hider: nothing supersedes what that hides, which shows if a context replaces it. */
    set_expiry(record, (struct reader_time){wall_ms, .accepted = &record->accepted}, expires_ms);
    ARRAY_FOREACH (version, &record->versions) {
        if (version->expiry_stamp == record->latest &&
            version_is_superseded(version, &record->accepted)) {
            return false;
        }
    }
    return true;
}

const struct version *record_top(const struct record *record, int64_t wall_ms)
{
    struct reader_time now = reader_time_of(record, wall_ms);
    const struct version *top = NULL;
    ARRAY_FOREACH (version, &record->versions) {
        if (is_seen(&now, version) && (top == NULL || version_is_later(version, top))) {
            top = version;
        }
    }
    return top;
}

bool record_rests_on_clock(const struct record *record, int64_t wall_ms)
{
    ARRAY_FOREACH (version, &record->versions) {
        if (version->plain && has_expired(version, wall_ms) &&
            !version_is_superseded(version, &record->accepted)) {
            return record_top(record, wall_ms) == NULL;
        }
    }
    return false;
}

bool record_has_unmet_versions(const struct record *record)
{
    struct reader_time now = reader_time_of(record, 0);
    uint64_t lowest = UINT64_MAX;
    uint64_t highest_set = 0;
    ARRAY_FOREACH (version, &record->versions) {
        if (!version_is_superseded(version, now.accepted) && !is_passed(&now, version)) {
            lowest = MIN(lowest, version->stamp);
            highest_set = MAX(highest_set, version_has_dot(version) ? 0 : version->stamp);
        }
    }
    ARRAY_FOREACH (tombstone, &record->write_tombstones) {
        struct dot id = tombstone->id;
        highest_set = MAX(highest_set, id.node == NODE_NONE ? id.sequence : 0);
    }
    return lowest < highest_set;
}

static bool has_passed_versions(const struct record *record)
{
    struct reader_time now = reader_time_of(record, 0);
    ARRAY_FOREACH (version, &record->versions) {
        if (is_passed(&now, version)) {
            return true;
        }
    }
    return false;
}

bool record_is_untidy(const struct record *record)
{
    for (size_t i = 1; i < record->spans.count; i++) {
        if (record->spans.items[i - 1].node == record->spans.items[i].node) {
            return true;
        }
    }
    return record->versions.count == 0 || record->deletes_before.count > 0 ||
           record->promised != 0 || record->write_tombstones.count > 0 ||
           record_has_freed_values(record) || has_passed_versions(record);
}

void record_tidy(struct record *record)
{
    REQUIRE(!record_is_blank(record));
    record_close_gaps(record);
    record_drop_unseen(record, 0);
    record->deletes_before.count = 0;
    record->write_tombstones.count = 0;
    record->replaced_through = record->promised = 0;
    record->accepted = (struct proposal){0};
}
