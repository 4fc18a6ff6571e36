#include "base/random.h"
#include "coord/ring/hasher.h"
#include "coord/ring/ring.h"
#include "tests/support/test.h"

#include <math.h>
#include <sys/param.h>

static struct ring *make_ring(unsigned node_count, unsigned vnodes, const uint32_t *weights)
{
    return ring_create(&(struct ring_options){.seed = 1,
                                              .node_count = node_count,
                                              .vnodes = vnodes,
                                              .replicas = MIN(3, node_count),
                                              .weights = weights});
}

TEST(a_position_is_the_top_half_of_md5)
{
    struct ring_hasher *hasher = ring_hasher_create();
    CHECK(ring_hasher_position(hasher, slice_of_text("")) == UINT64_C(0xd41d8cd98f00b204));
    CHECK(ring_hasher_position(hasher, slice_of_text("abc")) == UINT64_C(0x900150983cd24fb0));
    ring_hasher_destroy(hasher);
}

TEST(every_preference_list_is_the_first_distinct_nodes_clockwise)
{
    for (unsigned size = 1; size <= 64; size++) {
        test_note("%u nodes", size);
        struct ring *ring = make_ring(size, size % 2 == 0 ? 32 : 1, NULL);
        uint64_t next_first = 0;
        for (size_t index = 0; index < ring_arc_count(ring); index++) {
            struct ring_arc arc = ring_arc(ring, index);
            CHECK(arc.first == next_first && arc.first <= arc.last);
            CHECK(ring_homes(ring, arc.first) == arc.homes);
            CHECK(ring_homes(ring, arc.last) == arc.homes);
            struct node_set earlier = {0};
            for (unsigned i = 0; i < ring_replicas(ring); i++) {
                CHECK_EQUAL(arc.homes[i], ring_next_node(ring, arc.first, &earlier));
                node_set_add(&earlier, arc.homes[i]);
            }
            CHECK_EQUAL(node_set_count(&earlier), MIN(3, size));
            next_first = arc.last + 1;
        }
        CHECK(next_first == 0);
        CHECK_EQUAL(ring_next_node(ring, 0, ring_members(ring)), NODE_NONE);
        ring_destroy(ring);
    }
}

TEST(shares_add_up_and_stay_near_even)
{
    struct ring *ring = make_ring(16, 256, NULL);
    double total = 0;
    for (node_id id = 1; id <= 16; id++) {
        CHECK(fabs(ring_share(ring, id) * 16 - 1) < 0.15);
        total += ring_share(ring, id);
    }
    CHECK(fabs(total - 1) < 1e-9);
    ring_destroy(ring);
}

TEST(first_homes_follow_weight)
{
    const uint32_t weights[] = {1000, 1000, 2000, 500};
    struct ring *ring = make_ring(4, 1000, weights);
    struct random random = random_stream(1, 0);
    double firsts[5] = {0};
    for (int i = 0; i < 45000; i++) {
        firsts[ring_homes(ring, random_next(&random))[0]]++;
    }
    for (node_id id = 1; id <= 4; id++) {
        CHECK(fabs(firsts[id] / (10.0 * weights[id - 1]) - 1) < 0.15);
    }
    ring_destroy(ring);
}

TEST(a_join_moves_keys_only_to_the_new_node)
{
    struct ring *before = make_ring(16, 64, NULL);
    struct ring *after = make_ring(17, 64, NULL);
    for (size_t index = 0; index < ring_arc_count(after); index++) {
        struct ring_arc arc = ring_arc(after, index);
        for (unsigned i = 0; i < 3; i++) {
            CHECK(arc.homes[i] == 17 ||
                  ring_is_home(before, ring_homes(before, arc.last), arc.homes[i]));
        }
    }
    ring_destroy(before);
    ring_destroy(after);
}

/* Stored data is found by placement, so a change here needs a migration. */
TEST(placement_is_part_of_the_stored_format)
{
    struct ring *ring = make_ring(16, 256, NULL);
    const node_id *homes = ring_homes(ring, UINT64_C(0x900150983cd24fb0));
    CHECK_EQUAL(homes[0] * 10000 + homes[1] * 100 + homes[2], 61405);
    ring_destroy(ring);
}
