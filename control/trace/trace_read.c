#include "base/array.h"
#include "control/syntax/words.h"
#include "control/trace/trace.h"
#include "control/trace/trace_file.h"

#include <errno.h>
#include <stdio.h>

enum {
    READ_BYTES = 1 << 20,
    /* Each node may add a line as the file reaches its limit. */
    READ_BYTES_MAX = TRACE_FILE_BYTES_MAX + 4 * READ_BYTES,
};

/* An event as its node numbers it: the incarnation above the number. */
struct origin {
    uint64_t serial;
    uint32_t index;
};

struct reading {
    struct trace *trace;
    ARRAY(struct origin) origins[NODE_ID_MAX + 1]; /* rising */
};

static bool take_number(struct slice *rest, uint64_t max, uint64_t *number)
{
    struct slice word;
    return word_split(rest, ' ', &word) && word_to_number(word, max, number);
}

static bool take_event_name(struct slice *rest, node_id *node, uint64_t *serial)
{
    uint64_t id = 0;
    uint64_t incarnation = 0;
    uint64_t number = 0;
    bool is_sound = take_number(rest, NODE_ID_MAX, &id) &&
                    take_number(rest, UINT32_MAX, &incarnation) &&
                    take_number(rest, UINT32_MAX, &number);
    *node = (node_id)id;
    *serial = incarnation << 32 | number;
    return is_sound;
}

static bool take_kind(struct slice *rest, enum trace_kind *kind)
{
    struct slice word;
    *kind = word_split(rest, ' ', &word) && word.size == 1 ? word.data[0] : 0;
    return *kind == TRACE_LOCAL || *kind == TRACE_SEND || *kind == TRACE_RECEIVE;
}

static bool is_printable(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < ' ' || text.data[i] > '~') {
            return false;
        }
    }
    return true;
}

ORDER_BY(compare_origins, struct origin, item->serial)

static void pair_with_send(struct reading *reading, struct trace_event *event, node_id from,
                           uint64_t serial)
{
    struct trace *trace = reading->trace;
    size_t count = reading->origins[from].count;
    const struct origin *origin =
        count == 0 ? NULL
                   : bsearch(&(struct origin){.serial = serial}, reading->origins[from].items,
                             count, sizeof *origin, compare_origins);
    struct trace_event *send = origin != NULL ? &trace->events.items[origin->index] : NULL;
    if (send != NULL && send->kind == TRACE_SEND && send->other_end == TRACE_NONE) {
        send->other_end = (uint32_t)trace->events.count;
        event->other_end = origin->index;
    } else if (send == NULL || send->kind != TRACE_SEND) { /* or else a link duplicated it */
        trace->lost++;
    }
}

static uint32_t keep_text(struct trace *trace, struct slice text)
{
    uint32_t offset = (uint32_t)(text.data - trace->bytes.data);
    trace->bytes.data[offset + text.size] = '\0';
    return offset;
}

static bool add_event(struct reading *reading, struct slice line)
{
    struct trace *trace = reading->trace;
    struct trace_event event = {.other_end = TRACE_NONE};
    uint64_t at_ns = 0;
    uint64_t serial = 0;
    uint64_t peer_serial = 0;
    node_id peer = NODE_NONE;
    if (!take_number(&line, INT64_MAX, &at_ns) || !take_event_name(&line, &event.node, &serial) ||
        !take_kind(&line, &event.kind) || !take_event_name(&line, &peer, &peer_serial) ||
        !is_printable(line) || event.node == NODE_NONE) {
        return false;
    }
    size_t count = reading->origins[event.node].count;
    uint64_t last = count > 0 ? reading->origins[event.node].items[count - 1].serial : 0;
    if (serial <= last || (uint32_t)serial == 0) {
        return false;
    }
    trace->lost += serial - MAX(last, serial >> 32 << 32) - 1;
    trace->first_ns = trace->events.count == 0 ? (int64_t)at_ns : trace->first_ns;
    event.at_ns = MAX((int64_t)at_ns - trace->first_ns, 0);
    event.position = (uint32_t)count + 1;
    event.text = keep_text(trace, line);
    event.peer = peer;
    char *fields = strstr((char *)trace->bytes.data + event.text, " {");
    if (event.kind == TRACE_SEND && fields != NULL) {
        *fields = '\0';
        event.fields = (uint32_t)((uint8_t *)fields + 1 - trace->bytes.data);
    }
    if (event.kind == TRACE_RECEIVE) {
        pair_with_send(reading, &event, peer, peer_serial);
    }
    ARRAY_PUSH(&reading->origins[event.node],
               (struct origin){serial, (uint32_t)trace->events.count});
    ARRAY_PUSH(&trace->events, event);
    trace->highest_node = (node_id)MAX(trace->highest_node, event.node);
    return true;
}

/* It is written when its command ends, and belongs where that began. */
static bool add_fault(struct trace *trace, struct slice line)
{
    const uint8_t *end = line.data + line.size;
    struct slice word;
    uint64_t at_ns = 0;
    if (!is_printable(line) || !word_split(&line, ' ', &word) ||
        !slice_equal(word, slice_of_text(TRACE_FAULT)) || !take_number(&line, INT64_MAX, &at_ns) ||
        !word_split(&line, ' ', &word) || word.size == 0) {
        return false;
    }
    struct trace_fault fault = {
        .at_ns = trace->events.count > 0 ? (int64_t)at_ns - trace->first_ns : 0,
        .before = (uint32_t)trace->events.count,
        .standings = keep_text(trace, word),
        .text = keep_text(trace, slice_of(end - line.size, line.size)),
    };
    while (fault.before > 0 && trace->events.items[fault.before - 1].at_ns > fault.at_ns) {
        fault.before--;
    }
    ARRAY_PUSH(&trace->faults, fault);
    return true;
}

ORDER_BY(compare_faults, struct trace_fault, item->at_ns)

static void read_lines(struct trace *trace, struct slice rest)
{
    struct reading *reading = memory_zeroed(1, sizeof *reading);
    reading->trace = trace;
    struct slice line = {0};
    while (!trace->is_cut && word_split(&rest, '\n', &line)) {
        const uint8_t *tab = memrchr(line.data, '\t', line.size);
        trace->lost += tab != line.data;
        line = slice_after(line, tab != NULL ? (size_t)(tab - line.data) + 1 : line.size);
        trace->is_cut = slice_equal(line, slice_of_text(TRACE_FILE_CUT));
        trace->lost +=
            tab != NULL && !trace->is_cut && !add_event(reading, line) && !add_fault(trace, line);
    }
    trace->lost += !trace->is_cut && line.size > 0; /* a last line with no end */
    ARRAY_SORT(&trace->faults, compare_faults);
    for (size_t id = 0; id <= NODE_ID_MAX; id++) {
        ARRAY_FREE(&reading->origins[id]);
    }
    free(reading);
}

bool trace_read(struct trace *trace, const char *path, struct error *error)
{
    *trace = (struct trace){0};
    struct buffer *bytes = &trace->bytes;
    FILE *file = fopen(path, "re");
    while (file != NULL && !feof(file) && !ferror(file) && bytes->size < READ_BYTES_MAX) {
        size_t size = fread(buffer_reserve(bytes, READ_BYTES), 1, READ_BYTES, file);
        bytes->size += size;
    }
    bool is_read = (file != NULL && !ferror(file)) ||
                   error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (file != NULL) {
        fclose(file);
    }
    struct slice header = slice_of_text(TRACE_FILE_HEADER);
    if (!is_read) {
        return false;
    }
    if (!slice_equal(slice_prefix(buffer_slice(bytes), header.size), header)) {
        return error_set(error, "%s is not a trace as this version's --trace writes it", path);
    }
    read_lines(trace, slice_after(buffer_slice(bytes), header.size));
    trace->is_cut |= bytes->size >= READ_BYTES_MAX;
    return true;
}
