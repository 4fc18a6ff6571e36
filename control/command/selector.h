/* NODES, as users type it: 7, 1-8, 1,3,5, all, leader or owner:KEY. */
#pragma once

#include "base/error.h"
#include "control/command/view.h"

enum selector_kind {
    SELECTOR_IDS,
    SELECTOR_ALL,
    SELECTOR_LEADER,
    SELECTOR_OWNER,
};

struct selector {
    enum selector_kind kind;
    struct node_set ids;
    const char *key; /* points into the text */
};

#define SELECTOR_FORMS "7, 1-8, 1,3,5, all, leader or owner:KEY"

bool selector_parse(const char *text, struct selector *selector, struct error *error);

/* Gives at least one member, or fails. `leader` is judged by the reports in `view`. */
bool selector_resolve(const struct selector *selector, const struct cluster_view *view,
                      struct node_set *nodes, struct error *error);
