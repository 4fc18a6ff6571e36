/*
 * Who uses a folder. The launcher locks one byte of a file, and its nodes share a lock on the next,
 * so a new launcher can tell a rival from the last moments of a killed cluster. The kernel drops
 * these locks when their processes end, or close any descriptor of the file.
 */
#pragma once

#include "base/error.h"

#define LOCK_FILE "ringside.lock"

/* Until `*lock` is closed. Returns once no node of an earlier launcher is left. */
bool lock_for_launcher(int folder, const char *folder_name, const char *program, int *lock,
                       struct error *error);

/* In a node's process, before it touches a file: keeps later launchers out until it ends. */
bool lock_for_node(const char *folder_path, struct error *error);

/* From any other process: ends the folder's launcher, if any, and waits for its nodes to go. */
bool lock_stop_holder(const char *folder_name, bool *was_running, struct error *error);
