/* Run by the build: copies a template, with the generated part in place of its marked line. */
#include "packaging/generate.h"

#include <stdio.h>
#include <stdlib.h>

#define MARK "@GENERATED@"

static bool fill(const char *path, struct buffer *generated)
{
    FILE *template = fopen(path, "re");
    if (template == NULL) {
        perror(path);
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, template) >= 0) {
        fputs(strstr(line, MARK) != NULL ? buffer_text(generated) : line, stdout);
    }
    free(line);
    bool is_done = !ferror(template) && fflush(stdout) == 0 && !ferror(stdout);
    if (!is_done) {
        perror("generate");
    }
    fclose(template);
    return is_done;
}

int main(int argc, char **argv)
{
    struct buffer generated = {0};
    if (argc == 3 && strcmp(argv[1], "man") == 0) {
        generate_man_page(&generated);
    } else if (argc == 3 && strcmp(argv[1], "bash") == 0) {
        generate_completion(&generated);
    } else {
        fputs("usage: generate man|bash TEMPLATE\n", stderr);
        return 2;
    }
    bool is_done = fill(argv[2], &generated);
    buffer_free(&generated);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
