/* A scenario from start to verdict, in the simulator. */
#pragma once

#include "control/scenario/player.h"

/* Fills in the play's outcome. False if the scenario's options do not fit each other. */
bool sim_play(const struct play *play, struct error *error);
