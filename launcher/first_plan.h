/* The ring that a launcher starts under: the stored one, or a new one from the options. */
#pragma once

#include "launcher/stored.h"
#include "node/config.h"

/* Gives -n the stored size if it was omitted. */
void first_plan_inherit_size(const struct stored *stored, struct options *options);

/* Leaves the plan in `stored`. Fails if --weights contradicts it. */
bool first_plan_choose(struct stored *stored, const struct options *options,
                       const struct cluster_config *config, struct error *error);

/* The members of the ring that the stored plan leads to. */
unsigned first_plan_size(const struct stored *stored);
