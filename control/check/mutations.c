/*
 * Which of a key's mutations can or must have replaced which. A context is taken to cover what the
 * DGET that returned it saw. A version has the deadline of its write, or of an EXPIRE or PERSIST
 * that may have read it, unless the reader must know of a later one that surely did.
 */
#include "control/check/keys.h"

struct access *key_writer(const struct key *key, const char *value)
{
    struct access **writer = catalog_find(key->writers, slice_of_text(value));
    return writer != NULL ? *writer : NULL;
}

static int64_t reach_ns(const struct key *key, const struct access *mutation)
{
    if (mutation->verb == VERB_EXPIRE || (mutation->verb == VERB_FLUSH && !key->skewed)) {
        return operation_may_begin_late(key->judge->history, mutation->operation)
                   ? NEVER
                   : mutation->time.end_ns;
    }
    return mutation->known_ns[key->skewed ? HORIZON_STRICT : HORIZON_ACKNOWLEDGED];
}

static void find_reach(const struct key *key, const access_list *mutations)
{
    int64_t farthest_reach_ns = -1;
    int64_t last_ddel_read_ns = -1;
    int64_t last_sloppy_read_ns = -1;
    ARRAY_FOREACH_VALUE (mutation, mutations) {
        const struct access *read = mutation->context_read;
        mutation->reach_ns = reach_ns(key, mutation);
        if (mutation->verb != VERB_DDEL && mutation->value == NULL) {
            farthest_reach_ns = MAX(farthest_reach_ns, mutation->reach_ns);
        }
        if (read != NULL && mutation->verb == VERB_DDEL) {
            last_ddel_read_ns = MAX(last_ddel_read_ns, read->time.end_ns);
        }
        if (read != NULL && !read->strict) {
            last_sloppy_read_ns = MAX(last_sloppy_read_ns, read->time.end_ns);
        }
        mutation->farthest_reach_ns = farthest_reach_ns;
        mutation->last_ddel_read_ns = last_ddel_read_ns;
        mutation->last_sloppy_read_ns = last_sloppy_read_ns;
    }
}

void key_assume_clocks(struct key *key, bool skewed)
{
    key->skewed = skewed;
    find_reach(key, &key->mutations);
    find_reach(key, &key->expiries);
    find_reach(key, &key->unanswered_expiries);
}

static void add_mutation(struct key *key, struct access *mutation)
{
    const struct operation *operation = mutation->operation;
    int64_t end_ns = mutation->is_acknowledged ? mutation->time.end_ns : NEVER;
    int64_t settled_ns = judge_settled_after(key->judge, end_ns);
    mutation->known_ns[HORIZON_ACKNOWLEDGED] = end_ns;
    mutation->known_ns[HORIZON_STRICT] = mutation->strict ? end_ns : settled_ns;
    mutation->known_ns[HORIZON_SETTLED] = settled_ns;
    key->has_deadlines |= mutation->deadline.start_ns != NEVER;
    if (mutation->value != NULL) {
        struct access **writer = catalog_get(key->writers, slice_of_text(mutation->value));
        mutation->same_value = *writer;
        *writer = mutation;
    }
    if (mutation->verb != VERB_EXPIRE) {
        ARENA_PUSH(&key->arena, &key->mutations, mutation);
    } else if (operation_may_begin_late(key->judge->history, operation)) {
        ARENA_PUSH(&key->arena, &key->unanswered_expiries, mutation);
    } else if (operation->reply == REPLY_ERROR || operation->number == 1) {
        ARENA_PUSH(&key->arena, &key->expiries, mutation);
    }
}

static void link_context(struct key *key, struct access *mutation, const struct access *read)
{
    mutation->context_read = read;
    ARRAY_FOREACH (value, &read->values) {
        for (struct access *writer = key_writer(key, *value); writer != NULL;
             writer = writer->same_value) {
            if (writer->time.start_ns <= read->time.end_ns) {
                ARENA_PUSH(&key->arena, &writer->replacers, mutation);
            }
        }
    }
}

void key_find_mutations(struct key *key)
{
    struct catalog *contexts = catalog_make(&key->arena, sizeof(struct access *));
    key->writers = catalog_make(&key->arena, sizeof(struct access *));
    ARRAY_FOREACH (access, &key->accesses) {
        if (access->verb >= VERB_SET && access->verb <= VERB_FLUSH &&
            !verb_is_atomic(access->verb)) {
            add_mutation(key, access);
        } else if (access->sight == SIGHT_SIBLINGS) {
            struct access **first =
                catalog_get(contexts, slice_of_text(access->operation->result.items[0]));
            *first = *first != NULL ? *first : access;
        }
    }
    ARRAY_FOREACH_VALUE (mutation, &key->mutations) {
        const char *const *words = mutation->operation->arguments.items;
        struct access **read =
            access_is_plain(mutation) ? NULL : catalog_find(contexts, slice_of_text(words[1]));
        if (read != NULL) {
            link_context(key, mutation, *read);
        }
    }
    key_assume_clocks(key, key->judge->skewed);
}

bool key_trusts_stamp(const struct key *key, const struct access *mutation)
{
    return !key->skewed || mutation->strict;
}

bool key_precedes(const struct key *key, const struct access *earlier, const struct access *later)
{
    return (earlier->reach_ns < later->time.start_ns ||
            (access_is_sent_before(earlier, later) && earlier->strict)) &&
           key_trusts_stamp(key, later);
}

bool key_may_replace(const struct key *key, const struct access *replacer,
                     const struct access *replaced)
{
    if (access_is_plain(replacer)) {
        return replacer != replaced && !key_precedes(key, replacer, replaced);
    }
    ARRAY_FOREACH_VALUE (known, &replaced->replacers) {
        if (known == replacer) {
            return true;
        }
    }
    return false;
}

/* The clock may have been ahead at any time since, and what a node then freed is gone. */
static bool may_have_passed(const struct key *key, const struct access *giver, int64_t time_ns)
{
    struct interval since = {giver->time.start_ns, time_ns};
    return giver->deadline.start_ns != NEVER &&
           giver->deadline.start_ns <= time_ns + clock_error_ns(key->judge, since);
}

/* Whether news can travel, by any path, through links that these cuts leave. */
static bool is_connected(const struct fault *truth, node_id from, node_id to)
{
    struct node_set reached = node_set_of(from);
    for (struct node_set fresh = reached; !node_set_is_empty(&fresh);) {
        node_id id = node_set_highest(&fresh);
        struct node_set next = node_set_difference(&truth->members, &reached);
        node_set_remove(&fresh, id);
        ARRAY_FOREACH (cut, &truth->cuts) {
            if (node_set_has(&cut->from, id)) {
                next = node_set_difference(&next, &cut->to);
            }
        }
        reached = node_set_union(&reached, &next);
        fresh = node_set_union(&fresh, &next);
    }
    return node_set_has(&reached, to) || !node_set_has(&truth->members, to);
}

static bool may_have_read(const struct key *key, const struct access *expiry,
                          const struct access *write)
{
    struct interval between = {write->time.start_ns, expiry->reach_ns};
    const struct era *era = judge_era_of(key->judge, between);
    return era == NULL || era->truth->cuts.count == 0 ||
           is_connected(era->truth, write->operation->node, expiry->operation->node);
}

/* Adds those that began by the end of the read, and may have run after the write began. */
static void add_overlapping(struct key *key, const access_list *expiries, const struct access *read,
                            const struct access *write)
{
    size_t end = accesses_begun(expiries, read->time.end_ns);
    size_t first = SORTED_COUNT(expiries, (*item)->farthest_reach_ns < write->time.start_ns);
    for (size_t i = first; i < end; i++) {
        if (expiries->items[i]->reach_ns >= write->time.start_ns && expiries->items[i] != read) {
            ARENA_PUSH(&key->arena, &key->givers, expiries->items[i]);
        }
    }
}

static void list_overlapping(struct key *key, const struct access *read, const struct access *write)
{
    key->givers.count = 0;
    ARENA_PUSH(&key->arena, &key->givers, write);
    add_overlapping(key, &key->unanswered_expiries, read, write);
    add_overlapping(key, &key->expiries, read, write);
}

/* A strict EXPIRE reads every known version that has yet to expire, and outranks its deadline. */
static bool is_overridden(const struct key *key, enum horizon horizon, const struct access *read,
                          const struct access *write, size_t place)
{
    const struct access *giver = key->givers.items[place];
    int64_t known_ns = MAX(write->known_ns[HORIZON_STRICT], giver->known_ns[HORIZON_STRICT]);
    for (size_t i = place + 1; known_ns != NEVER && i < key->givers.count; i++) {
        const struct access *later = key->givers.items[i];
        if (later->strict && known_ns < later->time.start_ns &&
            later->known_ns[horizon] < read->time.start_ns) {
            return !may_have_passed(key, giver, later->time.end_ns);
        }
    }
    return false;
}

static void list_givers(struct key *key, enum horizon horizon, const struct access *read,
                        const struct access *write, bool keeps_overridden)
{
    list_overlapping(key, read, write);
    size_t kept = 0;
    for (size_t i = 0; i < key->givers.count; i++) {
        const struct access *giver = key->givers.items[i];
        if ((keeps_overridden || !is_overridden(key, horizon, read, write, i)) &&
            (giver == write || may_have_read(key, giver, write))) {
            key->givers.items[kept++] = giver;
        }
    }
    /* Only a history that conflicts with itself overrides all. */
    key->givers.count = MAX(kept, 1);
}

void key_list_deadlines(struct key *key, enum horizon horizon, const struct access *read,
                        const struct access *write)
{
    list_givers(key, horizon, read, write, false);
}

static bool any_may_have_passed(const struct key *key, const struct access *read, size_t first)
{
    for (size_t i = first; i < key->givers.count; i++) {
        if (may_have_passed(key, key->givers.items[i], read->time.end_ns)) {
            return true;
        }
    }
    return false;
}

bool key_may_have_expired(struct key *key, enum horizon horizon, const struct access *read,
                          const struct access *write)
{
    /* A sloppy DGET may hide a version by an old deadline, and its context still covers it. */
    size_t begun = accesses_begun(&key->mutations, read->time.end_ns);
    list_givers(key, horizon, read, write,
                begun > 0 &&
                    key->mutations.items[begun - 1]->last_sloppy_read_ns >= write->time.start_ns);
    return any_may_have_passed(key, read, 0);
}

bool key_may_uncover(struct key *key, const struct access *read, const struct access *write)
{
    size_t begun = accesses_begun(&key->mutations, read->time.end_ns);
    list_overlapping(key, read, write);
    return key->mutations.items[begun - 1]->last_ddel_read_ns >= write->time.start_ns ||
           any_may_have_passed(key, read, 1);
}

/* The farthest among the DELs that the read may have met, or -1. A DEL counts before it deletes. */
static int64_t delete_reach_ns(const struct key *key, const struct access *read, size_t begun)
{
    struct access *const *mutations = key->mutations.items;
    int64_t farthest_ns = -1;
    for (; read->verb == VERB_DEL && mutations[--begun] != read;) {
        if (access_is_plain(mutations[begun]) && mutations[begun]->value == NULL) {
            farthest_ns = MAX(farthest_ns, mutations[begun]->reach_ns);
        }
    }
    return begun > 0 ? MAX(farthest_ns, mutations[begun - 1]->farthest_reach_ns) : farthest_ns;
}

/* One step: the mutation is a delete, is shown, or may have met a DEL or a SET that is shown. */
static bool ends_chain(const struct key *key, const struct access *read, int64_t deleted_until_ns,
                       const struct access *mutation)
{
    if (mutation->value == NULL || deleted_until_ns >= mutation->time.start_ns ||
        (deleted_until_ns >= 0 && !key_trusts_stamp(key, mutation))) {
        return true;
    }
    ARRAY_FOREACH (value, &read->values) {
        for (const struct access *shown = key_writer(key, *value); shown != NULL;
             shown = shown->same_value) {
            if (shown == mutation ||
                (access_is_plain(shown) && key_may_replace(key, shown, mutation))) {
                return true;
            }
        }
    }
    return false;
}

static void visit(struct key *key, const struct access *read, struct access *mutation)
{
    if (mutation->mark != key->mark && mutation != read &&
        mutation->time.start_ns <= read->time.end_ns) {
        mutation->mark = key->mark;
        ARENA_PUSH(&key->arena, &key->frontier, mutation);
    }
}

bool key_explains(struct key *key, enum horizon horizon, const struct access *read,
                  struct access *write)
{
    size_t begun = accesses_begun(&key->mutations, read->time.end_ns);
    int64_t deleted_until_ns = delete_reach_ns(key, read, begun);
    key->mark++;
    key->frontier.count = 0;
    visit(key, read, write);
    /* Contexts first: a look for SETs passes over every mutation. */
    for (size_t followed = 0, searched = 0; searched < key->frontier.count;) {
        if (followed < key->frontier.count) {
            const struct access *mutation = key->frontier.items[followed++];
            if (ends_chain(key, read, deleted_until_ns, mutation) ||
                (key->has_deadlines && key_may_have_expired(key, horizon, read, mutation))) {
                return true;
            }
            ARRAY_FOREACH_VALUE (replacer, &mutation->replacers) {
                visit(key, read, replacer);
            }
            continue;
        }
        const struct access *mutation = key->frontier.items[searched++];
        for (size_t i = begun; i-- > 0;) {
            struct access *set = key->mutations.items[i];
            if (access_is_plain(set) && key_may_replace(key, set, mutation)) {
                visit(key, read, set);
            }
        }
    }
    return false;
}

const char *key_excuse_loss(const struct key *key, const struct access *read,
                            const struct access *missed)
{
    ARRAY_FOREACH_VALUE (loss, &key->judge->losses) {
        if (loss.start_ns <= read->time.end_ns &&
            (missed == NULL || missed->time.start_ns < loss.end_ns)) {
            return "after losing more copies than it covers";
        }
    }
    return NULL;
}

const char *key_excuse(const struct key *key, const struct access *read,
                       const struct access *missed)
{
    const struct judge *judge = key->judge;
    const struct history_cluster *cluster = &judge->history->cluster;
    const char *loss = key_excuse_loss(key, read, missed);
    if (loss != NULL) {
        return loss;
    }
    if (key->skewed && 2 * cluster->write_quorum <= judge->copies) {
        return "under wrong clocks unless W is above half of N";
    }
    /* A settled write may still have a deadline that the reader has missed. */
    bool is_everywhere = missed != NULL && !key->skewed && !key->has_deadlines &&
                         missed->known_ns[HORIZON_SETTLED] < read->time.start_ns;
    return is_everywhere || cluster->read_quorum + cluster->write_quorum > judge->copies
               ? NULL
               : "unless R + W is above N";
}
