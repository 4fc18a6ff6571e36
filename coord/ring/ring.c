#include "coord/ring/ring.h"

#include "base/array.h"
#include "base/random.h"
#include "base/require.h"

struct point {
    uint64_t position;
    node_id owner;
};

struct ring {
    unsigned replicas;
    struct node_set members;

    size_t arc_count;
    uint64_t *arc_ends;
    node_id *homes; /* `replicas` for each arc */

    /* The first arc of each equal slice of the ring, so that a lookup scans one or two arcs. */
    uint32_t *slice_starts;
    unsigned slice_shift;

    /* Node `id` is a home of `arcs_by_node[node_starts[id]]` up to the next node's start. */
    uint32_t *arcs_by_node;
    size_t node_starts[NODE_ID_MAX + 2];
};

static uint64_t points_of(const struct ring_options *options, node_id id)
{
    uint64_t weight = options->weights != NULL ? options->weights[id - 1] : RING_WEIGHT_UNIT;
    return MAX(1, (weight * options->vnodes + RING_WEIGHT_UNIT / 2) / RING_WEIGHT_UNIT);
}

uint64_t ring_point_count(const struct ring_options *options)
{
    uint64_t count = 0;
    for (unsigned id = 1; id <= options->node_count; id++) {
        count += points_of(options, (node_id)id);
    }
    return count;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left;
    const struct point *b = right;
    if (a->position != b->position) {
        return a->position < b->position ? -1 : 1;
    }
    return a->owner - b->owner;
}

/* A node's points depend on the seed and its own id alone, so others' joins do not move them. */
static size_t scatter_points(const struct ring_options *options, struct point *points)
{
    size_t count = 0;
    for (unsigned id = 1; id <= options->node_count; id++) {
        struct random random = random_stream(options->seed, id);
        for (uint64_t left = points_of(options, (node_id)id); left > 0; left--) {
            points[count++] = (struct point){random_next(&random), (node_id)id};
        }
    }
    qsort(points, count, sizeof *points, compare_points);
    return count;
}

static void walk_homes(const struct point *points, size_t count, unsigned replicas, node_id *homes)
{
    struct node_set seen = {0};
    for (size_t i = 0, found = 0; i < count && found < replicas; i++) {
        if (!node_set_has(&seen, points[i].owner)) {
            node_set_add(&seen, points[i].owner);
            homes[found++] = points[i].owner;
        }
    }
}

/* Backwards from the wrap-around: an arc's homes are its owner, then those of the next arc. */
static void assign_homes(struct ring *ring, const struct point *points, size_t point_count)
{
    unsigned replicas = ring->replicas;
    ring->arc_ends[point_count] = UINT64_MAX;
    walk_homes(points, point_count, replicas, &ring->homes[point_count * replicas]);
    for (size_t arc = point_count; arc-- > 0;) {
        node_id *homes = &ring->homes[arc * replicas];
        ring->arc_ends[arc] = points[arc].position;
        homes[0] = points[arc].owner;
        const node_id *next = homes + replicas;
        for (unsigned found = 1; found < replicas; next++) {
            if (*next != homes[0]) {
                homes[found++] = *next;
            }
        }
    }
}

/* Two points at one position leave the second an arc with nothing in it. */
static void drop_empty_arcs(struct ring *ring, size_t count)
{
    size_t row_bytes = ring->replicas * sizeof *ring->homes;
    for (size_t arc = 0; arc < count; arc++) {
        size_t kept = ring->arc_count;
        if (kept == 0 || ring->arc_ends[arc] != ring->arc_ends[kept - 1]) {
            ring->arc_ends[kept] = ring->arc_ends[arc];
            memmove(&ring->homes[kept * ring->replicas], &ring->homes[arc * ring->replicas],
                    row_bytes);
            ring->arc_count++;
        }
    }
}

static void index_slices(struct ring *ring)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(ring->arc_count);
    ring->slice_shift = 64 - bits;
    ring->slice_starts = memory_zeroed((size_t)1 << bits, sizeof *ring->slice_starts);
    uint32_t arc = 0;
    for (uint64_t slice = 0; slice < (uint64_t)1 << bits; slice++) {
        while (ring->arc_ends[arc] < slice << ring->slice_shift) {
            arc++;
        }
        ring->slice_starts[slice] = arc;
    }
}

static void index_nodes(struct ring *ring)
{
    size_t copies = ring->arc_count * ring->replicas;
    for (size_t copy = 0; copy < copies; copy++) {
        ring->node_starts[ring->homes[copy]]++;
    }
    for (size_t id = 1; id < COUNT_OF(ring->node_starts); id++) {
        ring->node_starts[id] += ring->node_starts[id - 1];
    }
    ring->arcs_by_node = memory_zeroed(copies, sizeof *ring->arcs_by_node);
    for (size_t copy = copies; copy-- > 0;) {
        size_t slot = --ring->node_starts[ring->homes[copy]];
        ring->arcs_by_node[slot] = (uint32_t)(copy / ring->replicas);
    }
}

struct ring *ring_create(const struct ring_options *options)
{
    REQUIRE(options->node_count <= NODE_ID_MAX && ring_point_count(options) <= RING_POINTS_MAX);
    REQUIRE(options->replicas >= 1);
    REQUIRE(options->replicas <= MIN(options->node_count, RING_REPLICAS_MAX));
    struct point *points = memory_zeroed(ring_point_count(options), sizeof *points);
    size_t point_count = scatter_points(options, points);

    struct ring *ring = memory_zeroed(1, sizeof *ring);
    ring->replicas = options->replicas;
    ring->members = node_set_range(1, (node_id)options->node_count);
    ring->arc_ends = memory_zeroed(point_count + 1, sizeof *ring->arc_ends);
    ring->homes = memory_zeroed((point_count + 1) * ring->replicas, sizeof *ring->homes);
    assign_homes(ring, points, point_count);
    free(points);
    drop_empty_arcs(ring, point_count + 1);
    index_slices(ring);
    index_nodes(ring);
    return ring;
}

void ring_destroy(struct ring *ring)
{
    free(ring->arc_ends);
    free(ring->homes);
    free(ring->slice_starts);
    free(ring->arcs_by_node);
    free(ring);
}

unsigned ring_replicas(const struct ring *ring)
{
    return ring->replicas;
}

const struct node_set *ring_members(const struct ring *ring)
{
    return &ring->members;
}

size_t ring_arc_count(const struct ring *ring)
{
    return ring->arc_count;
}

struct ring_arc ring_arc(const struct ring *ring, size_t index)
{
    return (struct ring_arc){
        .first = index > 0 ? ring->arc_ends[index - 1] + 1 : 0,
        .last = ring->arc_ends[index],
        .homes = &ring->homes[index * ring->replicas],
    };
}

size_t ring_arc_index(const struct ring *ring, uint64_t position)
{
    size_t arc = ring->slice_starts[position >> ring->slice_shift];
    while (ring->arc_ends[arc] < position) {
        arc++;
    }
    return arc;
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

const node_id *ring_homes(const struct ring *ring, uint64_t position)
{
    return &ring->homes[ring_arc_index(ring, position) * ring->replicas];
}

bool ring_is_home(const struct ring *ring, const node_id *homes, node_id id)
{
    for (unsigned i = 0; i < ring->replicas; i++) {
        if (homes[i] == id) {
            return true;
        }
    }
    return false;
}

node_id ring_next_node(const struct ring *ring, uint64_t position, const struct node_set *skipped)
{
    struct node_set candidates = node_set_difference(&ring->members, skipped);
    if (node_set_is_empty(&candidates)) {
        return NODE_NONE;
    }
    size_t start = ring_arc_index(ring, position);
    for (size_t step = 0; step < ring->arc_count; step++) {
        node_id owner = ring->homes[(start + step) % ring->arc_count * ring->replicas];
        if (node_set_has(&candidates, owner)) {
            return owner;
        }
    }
    return NODE_NONE;
}

double ring_share(const struct ring *ring, node_id id)
{
    struct ring_arc_list arcs = ring_arcs_of(ring, id);
    double positions = 0;
    for (size_t i = 0; i < arcs.count; i++) {
        struct ring_arc arc = ring_arc(ring, arcs.indexes[i]);
        positions += (double)(arc.last - arc.first) + 1;
    }
    return positions / 0x1p64 / ring->replicas;
}
