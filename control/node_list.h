/* A set of nodes as reports and histories write it. */
#pragma once

#include "base/node_set.h"

#include <jansson.h>

/* A new array of the ids, lowest first. */
static inline json_t *node_list_json(const struct node_set *nodes)
{
    json_t *list = json_array();
    NODE_SET_FOREACH (id, nodes) {
        json_array_append_new(list, json_integer(id));
    }
    return list;
}
