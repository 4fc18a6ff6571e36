/*
 * A cluster as its driver sees it: the truth about each node, beside what that node last reported.
 * Everything here is a pure function of that data.
 */
#pragma once

#include "base/link_faults.h"
#include "node/node.h"

enum node_state {
    NODE_DOWN,
    NODE_UP,
    NODE_PAUSED,
};

/* The truth about the health of a link, which the nodes can only measure. */
enum link_grade {
    GRADE_HEALTHY,    /* it loses nothing, and its round trip is at most 300 ms */
    GRADE_MILD,       /* unhealthy, but so little that a node may not notice */
    GRADE_BORDERLINE, /* a leader may or may not go on using it */
    GRADE_FAILING,
    GRADE_CUT,
};

struct node_status {
    enum node_state state;
    /* Rises at every start. */
    uint32_t incarnation;
    /* This incarnation has read its files and taken up its work. */
    bool started;
    /* It is running, but left a recent request for a report unanswered. */
    bool silent;
    /* The nodes with which the network lets it exchange nothing, or only one way. Symmetric. */
    struct node_set cut;
    struct node_report report;
    /* When it was sent SIGKILL, or 0. */
    int64_t killed_ns;
    /* Why this incarnation ended by itself, or "". */
    struct error failure;
};

struct cluster_state {
    struct plan plan;
    unsigned write_quorum;
    bool is_textbook;                 /* each group has a leader, majority or not */
    node_id capacity;                 /* the highest id that a node can have */
    struct node_status *nodes;        /* by id */
    const struct link_faults *faults; /* null until there has been one */
    /* When the truth last changed. */
    int64_t changed_ns;
};

static inline const struct ring *cluster_ring(const struct cluster_state *cluster)
{
    return plan_read_ring(&cluster->plan);
}

const char *node_state_name(enum node_state state);

struct node_set cluster_nodes_in(const struct cluster_state *cluster, enum node_state state);

/* Running, started and answering, so that its report can be believed. */
bool cluster_is_serving(const struct cluster_state *cluster, node_id id);
struct node_set cluster_serving_nodes(const struct cluster_state *cluster);

/* The serving nodes that say they lead. */
struct node_set cluster_leaders(const struct cluster_state *cluster);

const node_id *cluster_preference_list(const struct cluster_state *cluster, const char *key);

/* The members in a zone, which may be none by now. Fails if the cluster never had that zone. */
bool cluster_find_zone(const struct cluster_state *cluster, const char *name,
                       struct node_set *nodes, struct error *error);

/* True, with the effect, if the zones differ in weight so that their nodes' loads differ. */
bool zones_are_uneven(const struct ring *ring, struct error *effect);

/* The highest voter with healthy links to a majority, or else the highest that reaches one, or
 * NODE_NONE. Where links are on the border, what a node has found for itself counts. */
node_id cluster_true_leader(const struct cluster_state *cluster);

/* The serving nodes that have lost their votes. */
struct node_set cluster_abstainers(const struct cluster_state *cluster);

/* Of both directions together. Drops with a type or a count are left out. */
enum link_grade link_grade(const struct link_faults *faults, node_id a, node_id b);
/* Whether it is lossy, yet may pass for healthy because it also duplicates messages. */
bool link_hides_loss(const struct link_faults *faults, node_id a, node_id b);
enum link_grade cluster_link_grade(const struct cluster_state *cluster, node_id a, node_id b);
/* Those of `nodes` whose links to `id` are no worse than this. */
struct node_set cluster_linked_to(const struct cluster_state *cluster, node_id id,
                                  const struct node_set *nodes, enum link_grade worst);
/* Its links to a majority are good enough for it to lead. */
bool cluster_is_fit(const struct cluster_state *cluster, node_id id);
