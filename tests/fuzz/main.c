/* A target without libFuzzer: runs its seeds, or with --write FOLDER, saves them as a corpus. */
#include "tests/fuzz/target.h"

#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

static const char *folder;
static unsigned seed_count;

static void run_seed(struct slice seed)
{
    seed_count++;
    LLVMFuzzerTestOneInput(seed.data, seed.size);
}

static void write_seed(struct slice seed)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/seed-%u", folder, ++seed_count);
    FILE *file = fopen(buffer_text(&path), "wb");
    if (file == NULL || fwrite(seed.data, 1, seed.size, file) != seed.size || fclose(file) != 0) {
        perror(buffer_text(&path));
        exit(EXIT_FAILURE);
    }
    buffer_free(&path);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--write") == 0) {
        folder = argv[2];
    } else if (argc != 1) {
        fprintf(stderr, "usage: %s [--write FOLDER]\n", argv[0]);
        return 2;
    }
    target_make_seeds(folder != NULL ? write_seed : run_seed);
    printf("%u seeds\n", seed_count);
    return seed_count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
