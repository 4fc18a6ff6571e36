#include "base/duration.h"

#include "base/array.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    int64_t size_ns;
} units[] = {
    {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", MILLISECOND}, {"us", MICROSECOND}, {"ns", 1},
};

bool duration_parse(const char *text, int64_t *duration_ns)
{
    if (strcmp(text, "0") == 0) {
        *duration_ns = 0;
        return true;
    }
    char *unit = NULL;
    double amount = strtod(text, &unit);
    if (unit == text || unit != text + strspn(text, "0123456789.")) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double total_ns = amount * (double)units[i].size_ns;
        if (strcasecmp(unit, units[i].name) == 0 && total_ns <= (double)DURATION_MAX) {
            *duration_ns = llround(total_ns);
            return true;
        }
    }
    return false;
}

struct duration_text duration_format(int64_t duration_ns)
{
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && fabs((double)duration_ns) < (double)units[unit].size_ns) {
        unit++;
    }
    double amount = (double)duration_ns / (double)units[unit].size_ns;
    struct duration_text result;
    snprintf(result.text, sizeof result.text, "%.*g%s", fabs(amount) < 9999 ? 4 : 8, amount,
             duration_ns == 0 ? "s" : units[unit].name);
    return result;
}
