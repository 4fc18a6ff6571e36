#include "coord/election/ledger.h"

enum change_kind {
    CHANGE_CLEAR,
    CHANGE_CEILING,
    CHANGE_GRANTOR,
    CHANGE_LEASE,
    CHANGE_LEADER,
    CHANGE_SLOWNESS,
};

struct change {
    enum change_kind kind;
    uint64_t number; /* the ceiling, incarnation, fence, leader or slowness */
    node_id id;
    struct slice name;
    int64_t remaining_ns; /* in real time, as the next run may have another slowness */
};

int ledger_version_compare(struct ledger_version a, struct ledger_version b)
{
    return a.epoch != b.epoch ? (a.epoch > b.epoch ? 1 : -1)
                              : (a.index > b.index) - (a.index < b.index);
}

void ledger_put_version(struct buffer *out, struct ledger_version version)
{
    codec_put_varint(out, version.epoch);
    codec_put_varint(out, version.index);
}

struct ledger_version ledger_get_version(struct reader *in)
{
    struct ledger_version version = {.epoch = codec_get_bounded(in, INT64_MAX)};
    version.index = codec_get_bounded(in, INT64_MAX);
    return version;
}

struct ledger_lease *ledger_find(const struct ledger *ledger, struct slice name)
{
    struct table_entry *entry = table_find(&ledger->leases, name);
    return entry != NULL ? CONTAINER_OF(entry, struct ledger_lease, entry) : NULL;
}

void ledger_clear(struct ledger *ledger)
{
    for (struct table_entry *entry = ledger->leases.oldest, *next; entry != NULL; entry = next) {
        next = entry->newer;
        free(CONTAINER_OF(entry, struct ledger_lease, entry));
    }
    table_free(&ledger->leases);
    ledger->ceiling = 0;
    ledger->leader = NODE_NONE;
    ledger->slowness = 0;
    ledger->grantors = (struct node_set){0};
}

void ledger_put_ceiling(struct buffer *changes, uint64_t ceiling)
{
    codec_put_u8(changes, CHANGE_CEILING);
    codec_put_varint(changes, ceiling);
}

void ledger_put_leader(struct buffer *changes, node_id id)
{
    codec_put_u8(changes, CHANGE_LEADER);
    codec_put_varint(changes, id);
}

void ledger_put_slowness(struct buffer *changes, int64_t slowness)
{
    codec_put_u8(changes, CHANGE_SLOWNESS);
    codec_put_varint(changes, (uint64_t)slowness);
}

void ledger_put_grantor(struct buffer *changes, node_id id, uint32_t incarnation)
{
    codec_put_u8(changes, CHANGE_GRANTOR);
    codec_put_varint(changes, incarnation);
    codec_put_varint(changes, id);
}

void ledger_put_lease(struct buffer *changes, const struct env *env, struct slice name,
                      uint64_t fence, int64_t remaining_ns)
{
    codec_put_u8(changes, CHANGE_LEASE);
    codec_put_varint(changes, fence);
    codec_put_bytes(changes, name);
    codec_put_varint(changes, (uint64_t)env_to_real_ns(env, MAX(remaining_ns, 0)));
}

void ledger_put_all(struct buffer *changes, struct env *env, const struct ledger *ledger)
{
    codec_put_u8(changes, CHANGE_CLEAR);
    codec_put_varint(changes, 0);
    ledger_put_ceiling(changes, ledger->ceiling);
    ledger_put_leader(changes, ledger->leader);
    if (ledger->slowness > 1) {
        ledger_put_slowness(changes, ledger->slowness);
    }
    int64_t now_ns = env_now_ns(env);
    NODE_SET_FOREACH (id, &ledger->grantors) {
        ledger_put_grantor(changes, id, ledger->grantor_incarnations[id]);
    }
    for (struct table_entry *entry = ledger->leases.oldest; entry != NULL; entry = entry->newer) {
        const struct ledger_lease *lease = CONTAINER_OF(entry, struct ledger_lease, entry);
        ledger_put_lease(changes, env, entry->key, lease->fence, lease->until_ns - now_ns);
    }
}

static struct change get_change(struct reader *in)
{
    struct change change = {.kind = (enum change_kind)codec_get_bounded(in, CHANGE_SLOWNESS)};
    change.number = codec_get_bounded(in, change.kind == CHANGE_GRANTOR    ? UINT32_MAX
                                          : change.kind == CHANGE_LEADER   ? NODE_ID_MAX
                                          : change.kind == CHANGE_SLOWNESS ? ENV_SLOWNESS_MAX
                                          : change.kind == CHANGE_CEILING  ? LEDGER_CEILING_MAX
                                                                           : INT64_MAX);
    if (change.kind == CHANGE_GRANTOR) {
        change.id = node_id_decode(in);
    } else if (change.kind == CHANGE_LEASE) {
        change.name = codec_get_bytes(in);
        change.remaining_ns = (int64_t)codec_get_bounded(in, DURATION_MAX);
    }
    return change;
}

static void apply_lease(struct ledger *ledger, struct env *env, const struct change *change)
{
    struct ledger_lease *lease = ledger_find(ledger, change->name);
    if (change->number == 0) {
        if (lease != NULL) {
            table_remove(&ledger->leases, &lease->entry);
            free(lease);
        }
        return;
    }
    if (lease == NULL) {
        lease = memory_allocate(sizeof *lease + change->name.size);
        table_add(&ledger->leases, &lease->entry, slice_copy_to(lease->name, change->name));
    }
    lease->fence = change->number;
    lease->until_ns = env_now_ns(env) + env_from_real_ns(env, change->remaining_ns);
}

bool ledger_apply(struct ledger *ledger, struct env *env, struct slice changes)
{
    struct reader in = codec_reader(changes);
    while (in.rest.size > 0) {
        get_change(&in);
    }
    if (in.failed) {
        return false;
    }
    for (in = codec_reader(changes); in.rest.size > 0;) {
        struct change change = get_change(&in);
        switch (change.kind) {
        case CHANGE_CLEAR:
            ledger_clear(ledger);
            break;
        case CHANGE_CEILING:
            ledger->ceiling = change.number;
            break;
        case CHANGE_LEADER:
            ledger->leader = (node_id)change.number;
            break;
        case CHANGE_SLOWNESS:
            ledger->slowness = (int64_t)change.number;
            break;
        case CHANGE_GRANTOR:
            (change.number != 0 ? node_set_add : node_set_remove)(&ledger->grantors, change.id);
            ledger->grantor_incarnations[change.id] = (uint32_t)change.number;
            break;
        case CHANGE_LEASE:
            apply_lease(ledger, env, &change);
            break;
        }
    }
    return true;
}
