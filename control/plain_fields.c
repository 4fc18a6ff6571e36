#include "control/plain_fields.h"

#include "base/require.h"

enum {
    SHOWN_BYTES_MAX = 100
};

json_t *plain_fields_parse(const char *fields)
{
    json_t *object = fields != NULL ? json_loads(fields, 0, NULL) : NULL;
    if (!json_is_object(object)) {
        json_decref(object);
        return json_object();
    }
    return object;
}

static bool is_made_of(const char *text, char lowest, const char *except)
{
    for (; *text != '\0'; text++) {
        if (*text < lowest || *text > '~' || strchr(except, *text) != NULL) {
            return false;
        }
    }
    return true;
}

/* A printable string is shown as it is, since its sender has escaped it. */
static void append_value(struct buffer *out, const json_t *value)
{
    const char *text = json_string_value(value);
    char *dumped = NULL;
    if (text == NULL || !is_made_of(text, ' ', "\"")) {
        text = dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
        REQUIRE(dumped != NULL);
    }
    const char *quote = dumped == NULL && (*text == '\0' || strchr(text, ' ') != NULL) ? "\"" : "";
    buffer_printf(out, "%s%.*s%s%s", quote, SHOWN_BYTES_MAX, text,
                  strlen(text) > SHOWN_BYTES_MAX ? "..." : "", quote);
    free(dumped);
}

void plain_fields_append(struct buffer *out, const char *fields)
{
    json_t *object = plain_fields_parse(fields);
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        buffer_append_text(out, " ");
        buffer_append_printable(out, slice_prefix(slice_of_text(name), SHOWN_BYTES_MAX));
        buffer_append_text(out, "=");
        append_value(out, value);
    }
    json_decref(object);
}
