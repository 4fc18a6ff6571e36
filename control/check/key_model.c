#include "control/check/key_model.h"

struct change *key_model_writer(const struct key_model *model, const char *value)
{
    struct table_entry *entry = table_find(&model->by_value, slice_of_text(value));
    return entry != NULL ? CONTAINER_OF(entry, struct change, by_value) : NULL;
}

static bool describe_change(const struct operation *operation, struct change *change)
{
    bool has_value = operation_is(operation, "SET") || operation_is(operation, "DPUT");
    bool is_flush = operation_is(operation, "FLUSHALL");
    *change = (struct change){
        .operation = operation,
        .plain = operation_is(operation, "SET") || operation_is(operation, "DEL") || is_flush,
    };
    size_t needed = (size_t)!is_flush + (size_t)has_value + (size_t)!change->plain;
    if ((!has_value && !change->plain && !operation_is(operation, "DDEL")) ||
        operation->arguments.count < needed) {
        return false;
    }
    change->value = has_value ? operation->arguments.items[needed - 1] : NULL;
    return true;
}

static void time_change(const struct judge *judge, struct change *change)
{
    const struct operation *operation = change->operation;
    bool acknowledged = operation_succeeded(operation);
    int64_t end_ns = acknowledged ? operation->time.end_ns : NEVER;
    int64_t settled_ns = acknowledged ? judge_settled_after(judge, end_ns) : NEVER;
    change->known_ns[HORIZON_ACKNOWLEDGED] = end_ns;
    change->known_ns[HORIZON_FULL] = operation->full ? end_ns : settled_ns;
    change->known_ns[HORIZON_SETTLED] = settled_ns;
    change->reach_ns = judge->skewed ? change->known_ns[HORIZON_FULL] : end_ns;
}

struct context_entry {
    struct table_entry entry;
    const struct operation *read;
};

static void link_contexts(struct key_model *model, struct subject subject)
{
    struct context_entry *entries = memory_zeroed(subject.count, sizeof *entries);
    struct table contexts = {0};
    for (size_t i = 0; i < subject.count; i++) {
        const struct operation *read = subject.operations[i];
        if (!operation_is(read, "DGET") || read->reply != REPLY_LIST || read->result.count == 0) {
            continue;
        }
        struct slice context = slice_of_text(read->result.items[0]);
        if (table_find(&contexts, context) == NULL) {
            entries[i].read = read;
            table_add(&contexts, &entries[i].entry, context);
        }
    }
    for (size_t i = 0; i < model->changes.count; i++) {
        struct change *change = &model->changes.items[i];
        struct table_entry *entry =
            change->plain
                ? NULL
                : table_find(&contexts, slice_of_text(change->operation->arguments.items[1]));
        if (entry == NULL) {
            continue;
        }
        change->read = CONTAINER_OF(entry, struct context_entry, entry)->read;
        struct texts seen = operation_values(change->read);
        for (size_t j = 0; j < seen.count; j++) {
            for (struct change *writer = key_model_writer(model, seen.items[j]); writer != NULL;
                 writer = writer->same_value) {
                if (writer->operation->time.start_ns <= change->read->time.end_ns) {
                    ARRAY_PUSH(&writer->replacers, change);
                }
            }
        }
    }
    table_free(&contexts);
    free(entries);
}

void key_model_init(struct key_model *model, const struct judge *judge, struct subject subject)
{
    *model = (struct key_model){.judge = judge};
    for (size_t i = 0; i < subject.count; i++) {
        struct change change;
        if (describe_change(subject.operations[i], &change)) {
            time_change(judge, &change);
            ARRAY_PUSH(&model->changes, change);
        }
    }
    model->delete_reach_ns = memory_zeroed(model->changes.count, sizeof(int64_t));
    int64_t reach_ns = -1;
    for (size_t i = 0; i < model->changes.count; i++) {
        struct change *change = &model->changes.items[i];
        if (change->value != NULL) {
            change->same_value = key_model_writer(model, change->value);
            if (change->same_value != NULL) {
                table_remove(&model->by_value, &change->same_value->by_value);
            }
            table_add(&model->by_value, &change->by_value, slice_of_text(change->value));
        } else if (change->plain) {
            reach_ns = MAX(reach_ns, change->reach_ns);
        }
        model->delete_reach_ns[i] = reach_ns;
    }
    link_contexts(model, subject);
}

void key_model_free(struct key_model *model)
{
    for (size_t i = 0; i < model->changes.count; i++) {
        ARRAY_FREE(&model->changes.items[i].replacers);
    }
    ARRAY_FREE(&model->changes);
    ARRAY_FREE(&model->frontier);
    table_free(&model->by_value);
    free(model->delete_reach_ns);
}

bool key_model_trusts_stamp(const struct key_model *model, const struct change *change)
{
    return !model->judge->skewed || change->operation->full;
}

bool key_model_precedes(const struct key_model *model, const struct change *earlier,
                        const struct change *later)
{
    return earlier->reach_ns < later->operation->time.start_ns &&
           key_model_trusts_stamp(model, later);
}

bool key_model_may_replace(const struct key_model *model, const struct change *replacer,
                           const struct change *replaced)
{
    if (replacer->plain) {
        return replacer != replaced && !key_model_precedes(model, replacer, replaced);
    }
    for (size_t i = 0; i < replaced->replacers.count; i++) {
        if (replaced->replacers.items[i] == replacer) {
            return true;
        }
    }
    return false;
}

/* How many changes began by this time. */
static size_t changes_begun(const struct key_model *model, int64_t time_ns)
{
    size_t count = 0;
    for (size_t end = model->changes.count; count < end;) {
        size_t middle = count + (end - count) / 2;
        if (model->changes.items[middle].operation->time.start_ns <= time_ns) {
            count = middle + 1;
        } else {
            end = middle;
        }
    }
    return count;
}

/* One step: the change is a delete, is shown, or may have met a DEL or a SET that is shown. */
static bool ends_chain(const struct key_model *model, const struct operation *read, size_t begun,
                       const struct change *change)
{
    int64_t delete_reach_ns = begun > 0 ? model->delete_reach_ns[begun - 1] : -1;
    if (change->value == NULL || delete_reach_ns >= change->operation->time.start_ns ||
        (delete_reach_ns >= 0 && !key_model_trusts_stamp(model, change))) {
        return true;
    }
    struct texts values = operation_values(read);
    for (size_t i = 0; i < values.count; i++) {
        for (const struct change *shown = key_model_writer(model, values.items[i]); shown != NULL;
             shown = shown->same_value) {
            if (shown == change || (shown->plain && key_model_may_replace(model, shown, change))) {
                return true;
            }
        }
    }
    return false;
}

static void visit(struct key_model *model, const struct operation *read, struct change *change)
{
    if (change->mark != model->mark && change->operation->time.start_ns <= read->time.end_ns) {
        change->mark = model->mark;
        ARRAY_PUSH(&model->frontier, change);
    }
}

bool key_model_explains(struct key_model *model, const struct operation *read, struct change *write)
{
    size_t begun = changes_begun(model, read->time.end_ns);
    model->mark++;
    model->frontier.count = 0;
    visit(model, read, write);
    /* Contexts first: a look for SETs passes over every change. */
    for (size_t followed = 0, searched = 0; searched < model->frontier.count;) {
        if (followed < model->frontier.count) {
            const struct change *change = model->frontier.items[followed++];
            if (ends_chain(model, read, begun, change)) {
                return true;
            }
            for (size_t i = 0; i < change->replacers.count; i++) {
                visit(model, read, change->replacers.items[i]);
            }
            continue;
        }
        const struct change *change = model->frontier.items[searched++];
        for (size_t i = begun; i-- > 0;) {
            struct change *set = &model->changes.items[i];
            if (set->plain && key_model_may_replace(model, set, change)) {
                visit(model, read, set);
            }
        }
    }
    return false;
}
