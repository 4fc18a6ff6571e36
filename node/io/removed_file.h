/* Frees the space of a removed file, without holding up the node. */
#pragma once

/* Takes a descriptor that is open for writing, and waits only if many files are being freed
 * already. A file that still has a name, as in a backup made of links, is left whole. */
void removed_file_free(int fd);
