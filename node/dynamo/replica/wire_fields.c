/* What a watcher is shown of the store's messages. */
#include "base/fields.h"
#include "node/dynamo/replica/replica.h"

#define KEY "_position:u64 key:name"
#define FORWARDED                                                                                  \
    KEY " quorum? strict?:flag _time_left _id:u64 attempt:byte _moved:flag _first_over:u64 "       \
        "_last_over:u64 _better_hope:flag"
#define READ KEY " _bytes_max _linearizable:flag ballot?"

/* The rest are batches, or answers whose form only their asker knows. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma): layouts are made of parts */
static const char *const layouts[WIRE_TYPE_END - MESSAGE_DYNAMO] = {
    [WIRE_FORWARD - MESSAGE_DYNAMO] = FORWARDED " version:u64 value:value",
    [WIRE_COMMAND - MESSAGE_DYNAMO] = FORWARDED,
    [WIRE_REPLICATE - MESSAGE_DYNAMO] = KEY,
    [WIRE_ACCEPT - MESSAGE_DYNAMO] = KEY,
    [WIRE_STAMP - MESSAGE_DYNAMO] = READ,
    [WIRE_PREPARE - MESSAGE_DYNAMO] = READ,
    [WIRE_READ - MESSAGE_DYNAMO] = READ,
    [WIRE_GENERATION_ADVANCE - MESSAGE_DYNAMO] = "generation clean_since",
    [WIRE_LOAD - MESSAGE_DYNAMO] = "bytes progressed:flag",
    [WIRE_WRITTEN - MESSAGE_DYNAMO] =
        "attempt:byte quorum:waiting|strict|sloppy|failed in_sync answered failed_node? errno?",
    [WIRE_STORED - MESSAGE_DYNAMO] =
        "_highest:u64 promised? in_sync:flag _refilled _incarnation errno?",
    [WIRE_VALUE - MESSAGE_DYNAMO] = "in_sync:flag _forgotten",
    [WIRE_WITHHELD - MESSAGE_DYNAMO] = "bytes",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* Of siblings, the one with the latest stamp. */
static void describe_record(struct buffer *out, struct slice bytes)
{
    RECORD(record);
    record_decode(&record, bytes);
    const struct version *latest = NULL;
    ARRAY_FOREACH (version, &record.versions) {
        latest = latest == NULL || version->stamp > latest->stamp ? version : latest;
    }
    if (latest != NULL) {
        fields_add_bytes(out, "value", latest->value, FIELDS_VALUE_BYTES_MAX);
        fields_add_number(out, "version", latest->stamp);
    }
    if (record.versions.count != 1) {
        fields_add_number(out, "versions", record.versions.count);
    }
}

void wire_describe(const struct router *router, struct buffer *out, struct message *message)
{
    (void)router;
    struct reader *in = &message->body;
    const char *layout = layouts[message->type - MESSAGE_DYNAMO];
    if (layout == NULL) {
        if (in->rest.size > 0) {
            fields_add_number(out, "bytes", in->rest.size);
        }
        return;
    }
    fields_read(out, layout, in);
    if (message->type == WIRE_REPLICATE || message->type == WIRE_ACCEPT) {
        write_news_decode(&(struct write_news){0}, in);
    } else if (message->type != WIRE_VALUE) {
        return;
    }
    describe_record(out, in->rest);
}
