/* From the options that a user gave, and those kept with the data, to a cluster's configuration. */
#pragma once

#include "control/command/options.h"
#include "node/config.h"

/* Gives every stored option its value from `stored`. Fails if `options` was given another one. */
bool options_inherit(struct options *options, const struct options *stored, struct error *error);

/* Fails if the options do not fit each other. The password stays empty. */
bool options_to_config(const struct options *options, struct cluster_config *config,
                       struct error *error);
