#include "coord/ring/ring.h"

#include "base/array.h"
#include "base/require.h"

/* Their replacement, EVP, allocates for every digest, which adds a third to a short key's time. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/md5.h>

struct ring {
    struct layout layout;
    struct node_set members;

    /* Node `id` is a replica of `arcs_by_node[node_starts[id]]` up to the next node's start. */
    uint32_t *arcs_by_node;
    size_t node_starts[NODE_ID_MAX + 2];
};

uint64_t ring_position(struct slice key)
{
    uint64_t digest[MD5_DIGEST_LENGTH / sizeof(uint64_t)];
    MD5_CTX md5;
    MD5_Init(&md5);
    MD5_Update(&md5, key.data, key.size);
    MD5_Final((unsigned char *)digest, &md5);
    return be64toh(digest[0]);
}

static void index_nodes(struct ring *ring)
{
    const struct arc_table *table = &ring->layout.table;
    size_t copies = table->count * table->replica_count;
    for (size_t copy = 0; copy < copies; copy++) {
        ring->node_starts[table->lists[copy]]++;
    }
    for (size_t id = 1; id < COUNT_OF(ring->node_starts); id++) {
        ring->node_starts[id] += ring->node_starts[id - 1];
    }
    ring->arcs_by_node = memory_zeroed(copies, sizeof *ring->arcs_by_node);
    for (size_t copy = copies; copy-- > 0;) {
        size_t slot = --ring->node_starts[table->lists[copy]];
        ring->arcs_by_node[slot] = (uint32_t)(copy / table->replica_count);
    }
}

static struct ring *wrap(struct layout layout)
{
    struct ring *ring = memory_zeroed(1, sizeof *ring);
    ring->layout = layout;
    for (unsigned id = 1; id <= layout.options.node_count; id++) {
        if (ring_weight(ring, (node_id)id) > 0) {
            node_set_add(&ring->members, (node_id)id);
        }
    }
    index_nodes(ring);
    REQUIRE(node_set_count(&ring->members) == layout.member_count);
    REQUIRE(ring_arcs_of(ring, NODE_NONE).count == 0);
    return ring;
}

struct ring *ring_create(const struct ring_options *options)
{
    REQUIRE(options->node_count <= NODE_ID_MAX && ring_point_count(options) <= RING_POINTS_MAX);
    return wrap(layout_create(options));
}

uint64_t ring_point_count_after(const struct ring *old, const uint32_t *weights)
{
    struct ring_options options = old->layout.options;
    options.weights = weights;
    options.node_count = NODE_ID_MAX;
    return ring_point_count(&options);
}

struct ring *ring_change(const struct ring *old, const uint32_t *weights)
{
    REQUIRE(ring_point_count_after(old, weights) <= RING_POINTS_MAX);
    return wrap(layout_change(&old->layout, weights, NODE_ID_MAX));
}

struct ring *ring_follow(const struct ring *old, const struct ring_options *options)
{
    REQUIRE(options->node_count <= NODE_ID_MAX && ring_point_count(options) <= RING_POINTS_MAX);
    return wrap(layout_follow(&old->layout, options));
}

struct ring *ring_overlay(const struct ring *a, const struct ring *b)
{
    struct ring *ring = memory_zeroed(1, sizeof *ring);
    struct arc_table *table = &ring->layout.table;
    /* Both rings end at the last position, so their arcs make fewer pieces than this. */
    *table = arc_table_allocate(ring_arc_count(a) + ring_arc_count(b),
                                ring_replica_count(a) + ring_replica_count(b));
    table->count = 0;
    for (size_t i = 0, j = 0; i < ring_arc_count(a); table->count++) {
        struct ring_arc first = ring_arc(a, i);
        struct ring_arc second = ring_arc(b, j);
        uint64_t last = table->ends[table->count] = MIN(first.last, second.last);
        i += first.last == last;
        j += second.last == last;
        node_id *replicas = memcpy(arc_table_preference_list(table, table->count), first.replicas,
                                   ring_replica_count(a) * sizeof *replicas);
        for (unsigned k = 0, found = ring_replica_count(a); k < ring_replica_count(b); k++) {
            if (!ring_is_replica(a, first.replicas, second.replicas[k])) {
                replicas[found++] = second.replicas[k];
            }
        }
    }
    arc_table_index(table);
    ring->members = node_set_union(&a->members, &b->members);
    index_nodes(ring);
    return ring;
}

void ring_destroy(struct ring *ring)
{
    layout_free(&ring->layout);
    free(ring->arcs_by_node);
    free(ring);
}

void ring_encode(struct buffer *out, const struct ring *ring)
{
    REQUIRE(ring->layout.member_count > 0); /* not an overlay */
    layout_encode(out, &ring->layout);
}

struct ring *ring_decode(struct reader *in)
{
    struct layout layout;
    return layout_decode(in, &layout) ? wrap(layout) : NULL;
}

const struct layout *ring_layout(const struct ring *ring)
{
    return &ring->layout;
}

uint32_t ring_weight(const struct ring *ring, node_id id)
{
    return ring_options_weight(&ring->layout.options, id);
}

const struct zones *ring_zones(const struct ring *ring)
{
    return ring->layout.options.zones;
}

const char *ring_zone_name(const struct ring *ring, node_id id)
{
    uint8_t zone = ring_options_zone(&ring->layout.options, id);
    return zone != ZONE_NONE ? ring_zones(ring)->names[zone] : NULL;
}

struct node_set ring_zone_members(const struct ring *ring, unsigned zone)
{
    struct node_set members = {0};
    NODE_SET_FOREACH (id, &ring->members) {
        if (ring_options_zone(&ring->layout.options, id) == zone) {
            node_set_add(&members, id);
        }
    }
    return members;
}

unsigned ring_replica_count(const struct ring *ring)
{
    return ring->layout.table.replica_count;
}

const struct node_set *ring_members(const struct ring *ring)
{
    return &ring->members;
}

size_t ring_arc_count(const struct ring *ring)
{
    return ring->layout.table.count;
}

struct ring_arc ring_arc(const struct ring *ring, size_t index)
{
    REQUIRE(index < ring->layout.table.count);
    return (struct ring_arc){
        .first = index > 0 ? ring->layout.table.ends[index - 1] + 1 : 0,
        .last = ring->layout.table.ends[index],
        .replicas = arc_table_preference_list(&ring->layout.table, index),
    };
}

size_t ring_arc_index(const struct ring *ring, uint64_t position)
{
    return arc_table_find(&ring->layout.table, position);
}

struct ring_arc_list ring_arcs_of(const struct ring *ring, node_id id)
{
    return (struct ring_arc_list){
        .indexes = ring->arcs_by_node + ring->node_starts[id],
        .count = ring->node_starts[id + 1] - ring->node_starts[id],
    };
}

struct ring_arc_list ring_arcs_from(const struct ring *ring, node_id id, uint64_t position)
{
    struct ring_arc_list arcs = ring_arcs_of(ring, id);
    size_t first = ring_arc_index(ring, position);
    size_t low = 0;
    for (size_t high = arcs.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (arcs.indexes[middle] < first) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return (struct ring_arc_list){arcs.indexes + low, arcs.count - low};
}

const node_id *ring_preference_list(const struct ring *ring, uint64_t position)
{
    ring_prefetch(ring, &position, 1);
    return arc_table_preference_list(&ring->layout.table, ring_arc_index(ring, position));
}

void ring_prefetch(const struct ring *ring, const uint64_t *positions, size_t count)
{
    const struct arc_table *table = &ring->layout.table;
    for (size_t i = 0; i < count; i++) {
        size_t arc = table->slice_starts[positions[i] >> table->slice_shift];
        __builtin_prefetch(&table->ends[arc]);
        __builtin_prefetch(arc_table_preference_list(table, arc));
    }
}

bool ring_is_replica(const struct ring *ring, const node_id *replicas, node_id id)
{
    return arc_table_list_has(&ring->layout.table, replicas, id);
}

unsigned ring_preference_count(const struct ring *ring, const node_id *replicas)
{
    unsigned count = ring_replica_count(ring);
    while (replicas[count - 1] == NODE_NONE) {
        count--;
    }
    return count;
}

node_id ring_next_node(const struct ring *ring, uint64_t position, const struct node_set *skipped)
{
    struct node_set candidates = node_set_difference(&ring->members, skipped);
    if (node_set_is_empty(&candidates)) {
        return NODE_NONE;
    }
    const struct arc_table *table = &ring->layout.table;
    size_t start = ring_arc_index(ring, position);
    for (size_t step = 0; step < table->count; step++) {
        node_id owner = arc_table_preference_list(table, (start + step) % table->count)[0];
        if (node_set_has(&candidates, owner)) {
            return owner;
        }
    }
    /* A very light member may be first nowhere. */
    return node_set_next(&candidates, NODE_NONE);
}

node_id ring_next_fallback(const struct ring *ring, uint64_t position,
                           const struct node_set *skipped, const struct node_set *used)
{
    const struct zones *zones = ring_zones(ring);
    node_id next = NODE_NONE;
    if (zones != NULL) {
        bool is_used[ZONES_MAX + 1] = {0};
        NODE_SET_FOREACH (id, used) {
            is_used[zones->of[id]] = true;
        }
        struct node_set shunned = *skipped;
        NODE_SET_FOREACH (id, &ring->members) {
            if (is_used[zones->of[id]]) {
                node_set_add(&shunned, id);
            }
        }
        next = ring_next_node(ring, position, &shunned);
    }
    return next != NODE_NONE ? next : ring_next_node(ring, position, skipped);
}

double ring_share(const struct ring *ring, node_id id)
{
    struct ring_arc_list arcs = ring_arcs_of(ring, id);
    double share = 0;
    for (size_t i = 0; i < arcs.count; i++) {
        share += ring_arc_share(ring_arc(ring, arcs.indexes[i]));
    }
    return share / ring->layout.table.replica_count;
}

double ring_share_of(const struct ring *ring, const struct node_set *nodes)
{
    double share = 0;
    NODE_SET_FOREACH (id, nodes) {
        share += ring_share(ring, id);
    }
    return share;
}

double ring_weight_of(const struct ring *ring, const struct node_set *nodes)
{
    double weight = 0;
    NODE_SET_FOREACH (id, nodes) {
        weight += ring_weight(ring, id);
    }
    return weight / RING_WEIGHT_UNIT;
}
