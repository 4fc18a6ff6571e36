/* The files of the real env, in the node's own folder. The functions are those of base/env.h. */
#pragma once

#include "base/env.h"
#include "node/io/loop.h"
#include "node/io/setup.h"

struct files {
    struct env *env;
    struct loop *loop;
    int folder;
    /* Of the folder's names: how often they have changed, and how many changes are synced. */
    uint64_t name_changes;
    uint64_t name_changes_synced;
    int parent_folder;
    bool parent_synced;
    /* A file that has been removed, and is being cut down; or -1. */
    int removed;
    struct timer shrink;
};

/* Creates the node's folder if need be. */
bool files_init(struct files *files, struct env *env, struct loop *loop,
                const struct node_setup *setup, struct error *error);

int files_open(struct files *files, const char *name, bool create, struct env_file **file,
               uint64_t *size);
int files_remove(struct files *files, const char *name);

int files_read(struct env *env, struct env_file *file, uint64_t offset, void *out, size_t size);
int files_write(struct env *env, struct env_file *file, uint64_t offset, struct slice bytes);
int files_truncate(struct env *env, struct env_file *file, uint64_t size);
void files_sync(struct env *env, struct env_file *file, void (*done)(void *context, int error),
                void *context);
void files_close(struct env *env, struct env_file *file);
