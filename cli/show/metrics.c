#include "cli/show/reports.h"

#include "base/array.h"
#include "cli/show/latencies.h"
#include "control/syntax/words.h"
#include "report/members.h"

struct node_metric {
    const char *member;
    const char *name;
    const char *help;
};

static const struct node_metric node_gauges[] = {
    {"keys", "node_keys", "Live keys that the node holds as a replica."},
    {"hints", "node_hints", "Records that it holds for other nodes."},
    {"tombstones", "node_tombstones", "Deleted keys that it has yet to collect."},
    {"clients", "node_clients", "Its client connections."},
    {"log_bytes", "node_log_bytes", "The size of its log."},
    {"share", "node_share_ratio", "Its part of all copies on the ring."},
    {"filled", "node_filled", "0 from the loss of its data until it has copied it back."},
};

static const struct node_metric node_counters[] = {
    {"reads", "reads_total", "Reads of one key that the node took from clients."},
    {"writes", "writes_total", "Writes of one key that it took from clients."},
    {"forwarded_writes", "forwarded_writes_total", "Writes that it passed to another coordinator."},
    {"retried_writes", "retried_writes_total", "Writes that it sent again."},
    {"sibling_reads", "sibling_reads_total", "Reads that met more than one value."},
    {"unavailable", "unavailable_total", "Requests that failed for want of a quorum."},
    {"read_repairs", "read_repairs_total",
     "Records that a read sent to a replica that was behind."},
    {"hints_stored", "hints_stored_total", "Records that it took as a fallback."},
    {"hints_delivered", "hints_delivered_total", "Records that it handed off."},
    {"keys_repaired", "keys_repaired_total", "Its keys that handoff or anti-entropy changed."},
    {"repair_bytes", "repair_bytes_total", "What it sent for anti-entropy."},
    {"keys_collected", "keys_collected_total", "Tombstones and expired keys that it removed."},
};

static void begin_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP ringside_%s %s\n# TYPE ringside_%s %s\n", name, help, name, type);
}

static void append_gauge(struct buffer *out, const char *name, double value, const char *help)
{
    begin_family(out, name, "gauge", help);
    buffer_printf(out, "ringside_%s %.16g\n", name, value);
}

static void append_sample(struct buffer *out, const char *name, const json_t *node, double value)
{
    buffer_printf(out, "ringside_%s{node=\"%lld\"} %.16g\n", name, number_member(node, "id"),
                  value);
}

static void append_of_nodes(struct buffer *out, const json_t *nodes,
                            const struct node_metric *metric, bool is_counter)
{
    begin_family(out, metric->name, is_counter ? "counter" : "gauge", metric->help);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *value =
            json_object_get(is_counter ? json_object_get(node, "counters") : node, metric->member);
        append_sample(out, metric->name, node, json_is_true(value) ? 1 : json_number_value(value));
    }
}

/* Every second bucket ends at a power of two. The last has no end. */
static void append_latencies(struct buffer *out, const json_t *nodes)
{
    begin_family(out, "request_duration_seconds", "histogram",
                 "How long the node took to answer clients' requests for one key.");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        struct coarse_histogram latencies = latencies_of(node);
        double count = 0;
        for (unsigned bucket = 0; bucket < COARSE_HISTOGRAM_BUCKETS; bucket += 2) {
            count += (double)(latencies.buckets[bucket] + latencies.buckets[bucket + 1]);
            struct phrase end =
                phrase_of("%.7g", (double)coarse_histogram_end_us(bucket + 1) / 1e6);
            buffer_printf(
                out, "ringside_request_duration_seconds_bucket{node=\"%lld\",le=\"%s\"} %.16g\n",
                number_member(node, "id"),
                bucket + 2 < COARSE_HISTOGRAM_BUCKETS ? end.text : "+Inf", count);
        }
        append_sample(out, "request_duration_seconds_sum", node, (double)latencies.sum_us / 1e6);
        append_sample(out, "request_duration_seconds_count", node, count);
    }
}

static void append_roles(struct buffer *out, const json_t *nodes)
{
    begin_family(out, "node_up", "gauge", "1 unless the node is down or paused.");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        append_sample(out, "node_up", node,
                      !member_is(node, "state", "down") && !member_is(node, "state", "paused"));
    }
    begin_family(out, "node_leader", "gauge", "1 if the node says that it leads.");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        append_sample(out, "node_leader", node,
                      number_member(node, "leader") == number_member(node, "id"));
    }
}

/* Every value is listed, so that a series falls to 0 and does not vanish. */
static void append_counts(struct buffer *out, const char *name, const json_t *items,
                          const char *label, const char *const *values, const char *help)
{
    begin_family(out, name, "gauge", help);
    for (; *values != NULL; values++) {
        unsigned count = 0;
        for (size_t i = 0; i < json_array_size(items); i++) {
            count += member_is(json_array_get(items, i), label, *values);
        }
        buffer_printf(out, "ringside_%s{%s=\"%s\"} %u\n", name, label, *values, count);
    }
}

static void append_locks(struct buffer *out, const json_t *locks)
{
    double held = 0;
    double waiters = 0;
    for (size_t i = 0; i < json_array_size(locks); i++) {
        held += number_member(json_array_get(locks, i), "holder") != 0;
        waiters += real_member(json_array_get(locks, i), "waiters");
    }
    append_gauge(out, "locks_held", held, "Locks that are held, of the first 100 on each node.");
    append_gauge(out, "lock_waiters", waiters, "Clients that wait for those locks.");
}

void metrics_append(struct buffer *out, const json_t *status)
{
    const json_t *nodes = json_object_get(status, "nodes");
    const json_t *move = json_object_get(status, "move");
    append_counts(out, "nodes", nodes, "state", WORDS("up", "down", "paused", "joining", "leaving"),
                  "Members, by state.");
    append_gauge(out, "leaders", (double)json_array_size(json_object_get(status, "leaders")),
                 "Running nodes that say they lead.");
    append_gauge(out, "epoch", real_member(status, "epoch"), "The highest epoch reported.");
    append_gauge(out, "settled", flag_member(status, "settled"),
                 "1 if every view is true and no repair is pending.");
    append_counts(
        out, "faults", json_object_get(status, "faults"), "kind",
        WORDS("partition", "cut", "delay", "drop", "duplicate", "reorder", "skew", "clients"),
        "Faults in force, by kind.");
    append_gauge(out, "move_progress_ratio",
                 json_is_object(move) ? real_member(move, "progress") : 1,
                 "How far a change of the ring has come; 1 if there is none.");
    append_locks(out, json_object_get(status, "locks"));
    append_roles(out, nodes);
    /* A user's own nodes report nothing more. */
    if (json_is_string(json_object_get(status, "bin"))) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(node_gauges); i++) {
        append_of_nodes(out, nodes, &node_gauges[i], false);
    }
    for (size_t i = 0; i < COUNT_OF(node_counters); i++) {
        append_of_nodes(out, nodes, &node_counters[i], true);
    }
    append_latencies(out, nodes);
}
