/* The commands over all the keys of the cluster. Each is a barrier in its pipeline. */
#include "node/resp/command.h"

enum {
    SCAN_COUNT_DEFAULT = 10,
    /* The reply waits in memory, since a later page may still turn it into an error. */
    KEYS_REPLY_BYTES_MAX = 64 << 20,
};

struct scan {
    uint64_t cursor;
    int64_t count;
    struct slice pattern;
    bool wants_other_type; /* than string, so that no key will do */
};

/* Redis is laxer with a cursor than with other numbers: it may be empty, signed or zero-padded. */
static bool read_cursor(struct resp_step *step, uint64_t *cursor)
{
    struct slice word = step->arguments[1];
    bool has_sign = word.size > 1 && (word.data[0] == '-' || word.data[0] == '+');
    uint64_t value = 0;
    for (size_t i = has_sign ? 1 : 0; i < word.size; i++) {
        unsigned digit = word.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value)) {
            return resp_refuse(step, "ERR invalid cursor");
        }
    }
    *cursor = has_sign && word.data[0] == '-' ? -value : value;
    return true;
}

static bool read_scan_option(struct resp_step *step, size_t index, struct scan *scan)
{
    struct slice name = index + 1 < step->count ? step->arguments[index] : slice_of_text("");
    if (resp_word_is(name, "match")) {
        scan->pattern = step->arguments[index + 1];
    } else if (resp_word_is(name, "type")) {
        scan->wants_other_type = !resp_word_is(step->arguments[index + 1], "string");
    } else if (resp_word_is(name, "count")) {
        return resp_read_integer(step, index + 1, &scan->count) &&
               (scan->count > 0 || resp_refuse(step, RESP_ERROR_SYNTAX));
    } else {
        return resp_refuse(step, RESP_ERROR_SYNTAX);
    }
    return true;
}

/* KEYS is a scan that goes on to its end. */
static bool is_keys(const struct resp_step *step)
{
    return resp_word_is(step->arguments[0], "keys");
}

static bool read_scan(struct resp_step *step, struct scan *scan)
{
    *scan = is_keys(step)
                ? (struct scan){.count = INT64_MAX, .pattern = step->arguments[1]}
                : (struct scan){.count = SCAN_COUNT_DEFAULT, .pattern = slice_of_text("*")};
    bool valid = is_keys(step) || read_cursor(step, &scan->cursor);
    for (size_t index = 2; valid && index < step->count; index += 2) {
        valid = read_scan_option(step, index, scan);
    }
    return valid && (scan->pattern.size <= DYNAMO_KEY_BYTES_MAX ||
                     resp_refuse(step, "ERR pattern too large: the limit is 64 KiB"));
}

/* Adds the page's keys to the reply, which as yet has no header. */
static void list_keys(struct resp_step *step, const struct dynamo_listing *page)
{
    struct scan scan;
    read_scan(step, &scan);
    for (size_t i = 0; i < page->count && !scan.wants_other_type; i++) {
        resp_write_bulk(&step->reply, page->keys[i]);
        step->listed_count++;
    }
}

static void write_cursor(struct resp_writer *out, size_t cursor)
{
    resp_write_array(out, 2);
    resp_write_text(out, resp_digits((int64_t)cursor).text);
}

static void page_done(void *context, const struct dynamo_listing *page)
{
    struct resp_step *step = context;
    if (page->error != NULL) {
        resp_step_fail(step, page->error);
        return;
    }
    list_keys(step, page);
    if (is_keys(step) && step->reply.bytes.size > KEYS_REPLY_BYTES_MAX) {
        resp_step_fail(step, "ERR too many keys: the limit is 64 MiB in a reply to KEYS; use SCAN");
    } else if (is_keys(step) && page->cursor != 0 && step->session->client != NULL) {
        dynamo_scan(step->server->dynamo, page->cursor, INT64_MAX, step->arguments[1], page_done,
                    step);
    } else {
        resp_write_header_first(&step->reply, resp_write_array, step->listed_count);
        if (!is_keys(step)) {
            resp_write_header_first(&step->reply, write_cursor, page->cursor);
        }
        resp_step_finish(step);
    }
}

static void run_scan(struct resp_step *step)
{
    struct scan scan;
    if (read_scan(step, &scan)) {
        dynamo_scan(step->server->dynamo, scan.cursor, (uint64_t)scan.count, scan.pattern,
                    page_done, step);
    }
}

static void count_or_flush_done(void *context, const struct dynamo_listing *listing)
{
    struct resp_step *step = context;
    if (listing->error != NULL) {
        resp_step_fail(step, listing->error);
        return;
    }
    if ((step->command->flags & RESP_WRITE) != 0) {
        resp_write_ok(&step->reply);
    } else {
        resp_write_integer(&step->reply, (int64_t)listing->count);
    }
    resp_step_finish(step);
}

static void run_dbsize(struct resp_step *step)
{
    dynamo_count(step->server->dynamo, count_or_flush_done, step);
}

static void run_flush(struct resp_step *step)
{
    if (step->count > 2 ||
        (step->count == 2 && RESP_WORD_AMONG(step->arguments[1], "sync", "async") < 0)) {
        resp_refuse(step, RESP_ERROR_SYNTAX);
    } else {
        dynamo_flush(step->server->dynamo, count_or_flush_done, step);
    }
}

const struct resp_command resp_keyspace_commands[] = {
    {"scan", run_scan, NULL, -2, RESP_READONLY, RESP_NO_KEYS,
     "cursor [MATCH pattern] [COUNT count] [TYPE type]", "List the cluster's keys, page by page"},
    {"keys", run_scan, NULL, 2, RESP_READONLY, RESP_NO_KEYS, "pattern",
     "List all the cluster's keys that match a pattern"},
    {"dbsize", run_dbsize, NULL, 1, RESP_READONLY, RESP_NO_KEYS, "", "Count the cluster's keys"},
    {"flushall", run_flush, NULL, -1, RESP_WRITE, RESP_NO_KEYS, "[ASYNC|SYNC]",
     "Delete every key; all nodes must be reachable"},
    {"flushdb", run_flush, NULL, -1, RESP_WRITE, RESP_NO_KEYS, "[ASYNC|SYNC]",
     "The same as FLUSHALL"},
    {0},
};
