#include "control/command/driver.h"

void driver_notify(struct driver *driver)
{
    struct driver_waiter *waiter;
    LIST_FOREACH (waiter, &driver->waiters, link) {
        timer_start(driver->timers, &waiter->wake, driver_now_ns(driver));
    }
}

json_t *driver_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string == NULL) {
        struct buffer escaped = {0};
        buffer_append_printable(&escaped, slice_of_text(text));
        string = json_string(buffer_text(&escaped));
        buffer_free(&escaped);
    }
    return string;
}
