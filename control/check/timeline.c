#include "control/check/judge.h"

/* Takes out the nodes that are at the other end of one of these links from `id`. */
static struct node_set leave_out(struct node_set nodes, struct links links, node_id id)
{
    ARRAY_FOREACH (link, &links) {
        if (node_set_has(&link->from, id)) {
            nodes = node_set_difference(&nodes, &link->to);
        }
        if (node_set_has(&link->to, id)) {
            nodes = node_set_difference(&nodes, &link->from);
        }
    }
    node_set_add(&nodes, id);
    return nodes;
}

struct node_set era_neighbours(const struct era *era, node_id id)
{
    const struct fault *truth = era->truth;
    return node_set_has(&truth->running, id) ? leave_out(truth->running, truth->cuts, id)
                                             : (struct node_set){0};
}

/* Of a running node. */
static struct node_set era_healthy_neighbours(const struct era *era, node_id id)
{
    return leave_out(era_neighbours(era, id), era->truth->unhealthy, id);
}

static bool is_majority(const struct era *era, struct node_set nodes)
{
    return node_set_count(&nodes) > node_set_count(&era->truth->members) / 2;
}

bool era_has_majority(const struct era *era, node_id id)
{
    return is_majority(era, era_neighbours(era, id));
}

bool era_is_whole(const struct era *era)
{
    return era->truth->cuts.count == 0 &&
           node_set_equal(&era->truth->running, &era->truth->members);
}

static void find_sides(struct era *era)
{
    struct node_set spared = era->truth->running;
    for (node_id id = node_set_highest(&era->truth->members); id > NODE_NONE; id--) {
        if (!era_has_majority(era, id)) {
            continue;
        }
        struct node_set neighbours = era_neighbours(era, id);
        struct node_set healthy = era_healthy_neighbours(era, id);
        era->widest_side = node_set_union(&era->widest_side, &neighbours);
        if (is_majority(era, healthy)) {
            era->leader = id;
            era->majority_side = node_set_intersection(&healthy, &spared);
            return;
        }
        node_set_add(&era->rivals, id);
        /* A rival that can pass for healthy leaves out whoever it has a severe link to. */
        struct node_set kept = leave_out(neighbours, era->truth->severe, id);
        bool may_pass = is_majority(era, kept) || era->truth->hides_loss;
        spared = node_set_intersection(&spared, may_pass ? &kept : &neighbours);
    }
}

/* True if every running node that lost its vote is sure to have it back once the era is calm. */
static bool recover_votes(struct judge *judge, const struct era *era)
{
    const struct fault *truth = era->truth;
    struct node_set abstainers = node_set_intersection(&judge->lost_votes, &truth->running);
    if (node_set_is_empty(&abstainers)) {
        return true;
    }
    bool is_due = era->calm_ns <= era->time.end_ns;
    NODE_SET_FOREACH (id, &abstainers) {
        struct node_set intact = era_healthy_neighbours(era, id);
        intact = node_set_difference(&intact, &abstainers);
        is_due &= !is_majority(era, node_set_difference(&truth->members, &intact));
    }
    bool has_waited = false;
    ARRAY_FOREACH (wait, &judge->history->waits) {
        has_waited |= wait->start_ns >= era->time.start_ns && wait->end_ns <= era->time.end_ns;
    }
    if (is_due || has_waited) {
        judge->lost_votes = node_set_difference(&judge->lost_votes, &abstainers);
    }
    return is_due;
}

static void add_era(struct judge *judge, const struct fault *truth, struct interval time)
{
    if (time.start_ns > time.end_ns) {
        return;
    }
    struct era era = {.time = time, .truth = truth};
    era.calm_ns = truth->impaired ? NEVER : time.start_ns + JUDGE_CALM_AFTER_NS;
    era.detected_ns = truth->unhealthy.count > 0 ? NEVER : era.calm_ns;
    if (!recover_votes(judge, &era)) {
        era.calm_ns = NEVER;
    }
    find_sides(&era);
    ARENA_PUSH(&judge->arena, &judge->eras, era);
}

static void find_eras(struct judge *judge)
{
    const struct history *history = judge->history;
    /* Faults may overlap: the one that ended last knows the truth. */
    const struct fault *truth = &judge->beginning;
    ARRAY_FOREACH (fault, &history->faults) {
        add_era(judge, truth, (struct interval){truth->time.end_ns, fault->time.start_ns});
        truth = fault->time.end_ns >= truth->time.end_ns ? fault : truth;
        if ((fault->effects & FAULT_LOSES_VOTES) != 0) {
            judge->lost_votes = node_set_union(&judge->lost_votes, &fault->nodes);
        }
        judge->copies =
            MAX(judge->copies, MIN(node_set_count(&fault->members), history->cluster.replicas));
        judge->skewed |= (fault->effects & (FAULT_SKEWS | FAULT_MISLEADS)) != 0;
    }
    add_era(judge, truth, (struct interval){truth->time.end_ns, history->end_ns});
}

struct era *judge_era_of(const struct judge *judge, struct interval interval)
{
    size_t after = SORTED_COUNT(&judge->eras, item->time.start_ns <= interval.start_ns);
    return after > 0 && interval.end_ns <= judge->eras.items[after - 1].time.end_ns
               ? &judge->eras.items[after - 1]
               : NULL;
}

const struct fault *judge_fault_in(const struct judge *judge, unsigned effects,
                                   struct interval time)
{
    ARRAY_FOREACH (fault, &judge->history->faults) {
        if ((fault->effects & effects) != 0 && intervals_meet(fault->time, time)) {
            return fault;
        }
    }
    return NULL;
}

static void find_settlings(struct judge *judge)
{
    ARRAY_FOREACH_VALUE (wait, &judge->history->waits) {
        struct era *era = judge_era_of(judge, wait);
        if (era == NULL || era->truth->impaired || era->truth->delayed ||
            era->truth->unhealthy.count > 0) {
            continue;
        }
        era->detected_ns = MIN(era->detected_ns, wait.end_ns);
        if (era_is_whole(era)) {
            ARENA_PUSH(&judge->arena, &judge->settlings, wait);
        }
    }
}

int64_t judge_settled_after(const struct judge *judge, int64_t time_ns)
{
    size_t first = SORTED_COUNT(&judge->settlings, item->start_ns < time_ns);
    return first < judge->settlings.count ? judge->settlings.items[first].end_ns : NEVER;
}

/* Keys may already have left the nodes that are leaving, so later members count too. */
static bool hits_last_member(const struct history *history, size_t first, int64_t until_ns)
{
    const struct fault *faults = history->faults.items;
    for (size_t i = first; i < history->faults.count && faults[i].time.start_ns < until_ns; i++) {
        if (node_set_includes(&faults[first].nodes, &faults[i].members)) {
            return true;
        }
    }
    return false;
}

static void find_losses(struct judge *judge)
{
    const struct history_cluster *cluster = &judge->history->cluster;
    struct node_set lost_disks = {0};
    int64_t until_ns = 0;
    unsigned fewest_copies = MIN(cluster->write_quorum, cluster->nodes);
    for (size_t i = 0; i < judge->history->faults.count; i++) {
        const struct fault *fault = &judge->history->faults.items[i];
        fewest_copies = MIN(fewest_copies, node_set_count(&fault->members));
        bool loses_unsynced = (fault->effects & FAULT_CUTS_POWER) != 0 && !cluster->fsync;
        if ((fault->effects & FAULT_WIPES) == 0 && !loses_unsynced) {
            continue;
        }
        if (fault->time.start_ns >= until_ns) {
            lost_disks = (struct node_set){0};
        }
        lost_disks = node_set_union(&lost_disks, &fault->nodes);
        until_ns = judge_settled_after(judge, fault->time.end_ns);
        /* It counts against a later loss, but excuses none itself. */
        if ((fault->effects & FAULT_KEEPS_WRITES) != 0) {
            continue;
        }
        if (loses_unsynced || node_set_count(&lost_disks) > 1 || fewest_copies < 2 ||
            hits_last_member(judge->history, i, until_ns)) {
            ARENA_PUSH(&judge->arena, &judge->losses,
                       (struct interval){fault->time.start_ns, until_ns});
        }
    }
}

const char *judge_excuse_minority(const struct judge *judge)
{
    const struct history_cluster *cluster = &judge->history->cluster;
    return 2 * MIN(cluster->read_quorum, cluster->write_quorum) <= judge->copies
               ? "unless R and W are each above half of N"
               : NULL;
}

void judge_init(struct judge *judge, const struct history *history, struct verdict *verdict)
{
    *judge = (struct judge){.history = history,
                            .verdict = verdict,
                            .copies = MIN(history->cluster.nodes, history->cluster.replicas)};
    judge->beginning.command = "start";
    judge->beginning.impaired = history->cluster.slowed;
    judge->beginning.members = judge->beginning.running =
        node_set_range(1, (node_id)history->cluster.nodes);
    find_eras(judge);
    find_settlings(judge);
    find_losses(judge);
    clock_error_init(judge);
}
