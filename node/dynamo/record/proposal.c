#include "node/dynamo/record/proposal.h"

#include "base/require.h"
#include "node/dynamo/record/visibility.h"

void record_supersede(struct record *record, int64_t wall_ms, uint64_t least_stamp,
                      const struct version *kept)
{
    struct proposal *accepted = &record->accepted;
    uint64_t hidden_through = record_hidden_through(record, wall_ms);
    uint64_t stamp = MAX(accepted->plain_through, least_stamp);
    /* A new deadline for a DPUT must not end the SETs below it, which it has not replaced. */
    ARRAY_FOREACH (version, &record->versions) {
        stamp = MAX(stamp, kept == NULL || version->plain ? version->stamp : 0);
    }
    /* Or an earlier delete would kill the result. */
    stamp = MAX(stamp, record->replaced_through + 1);
    for (size_t i = 0; i < record->deletes_before.count; i++) {
        stamp = MAX(stamp, record->deletes_before.items[i].stamp + 1);
    }
    REQUIRE(stamp > 0);
    /* A deadline long past ends just the DPUTs that were read, and goes if the proposal does. The
     * change before may be undone with this one, which therefore takes over those that it ended. */
    ARRAY_FOREACH (version, &record->versions) {
        bool was_ended = version->expires_ms == 1 && version_is_result(version, accepted);
        if (!version->plain && (was_ended || (kept == NULL && !version->is_freed))) {
            version->expires_ms = 1;
            version->expiry_stamp = record->latest;
            version->is_freed = true;
            version->value.size = 0;
        }
    }
    accepted->result = record->latest;
    accepted->value = kept != NULL ? kept->id : (struct dot){0};
    accepted->plain_through = stamp;
    accepted->sloppy_through = MAX(accepted->sloppy_through, hidden_through);
    record_drop_killed(record);
}

void record_add_result(struct record *record, struct slice value, int64_t expires_ms)
{
    struct proposal *accepted = &record->accepted;
    REQUIRE_OF_PEERS(accepted->result > accepted->plain_through);
    accepted->value = (struct dot){stamp_origin(accepted->result), accepted->result};
    record_insert(record, &(struct version){.id = accepted->value,
                                            .stamp = MIN(accepted->plain_through, accepted->result),
                                            .plain = true,
                                            .expires_ms = expires_ms,
                                            .value = value});
}

bool record_rests_on_proposal(const struct record *record)
{
    ARRAY_FOREACH (version, &record->versions) {
        if (version->stamp > record->accepted.plain_through &&
            !version_is_result(version, &record->accepted)) {
            return false;
        }
    }
    return record->accepted.result != 0;
}
