/* `bench ring`: how evenly each placement spreads load, and how much a change moves. */
#include "bench/ring/measure.h"
#include "bench/ring/results.h"

static const struct sheet_column columns[RESULT_COLUMN_COUNT] = {
    [RESULT_PLACEMENT] = {"placement", "PLACEMENT", .style = SHEET_TEXT},
    [RESULT_VNODES] = {"vnodes", "VNODES", .style = SHEET_WHOLE},
    [RESULT_LOAD] = {"load", "LOAD", .style = SHEET_TEXT},
    [RESULT_FIRST_SPREAD] = {"first_spread", "σ/μ", SHEET_RATIO, .ranged = true,
                             .section = "First homes, against weight (efficiency is mean/max)"},
    [RESULT_FIRST_EFFICIENCY] = {"first_efficiency", "EFFICIENCY", SHEET_RATIO, .ranged = true},
    [RESULT_COPY_SPREAD] = {"copy_spread", "σ/μ", SHEET_RATIO, .ranged = true,
                            .section = "All copies, against weight"},
    [RESULT_COPY_EFFICIENCY] = {"copy_efficiency", "EFFICIENCY", SHEET_RATIO, .ranged = true},
    [RESULT_EFFICIENCY_AFTER] = {"copy_efficiency_after", "AFTER THE CHANGE", SHEET_RATIO,
                                 .ranged = true},
    [RESULT_KEYS_MOVED] = {"keys_moved", "MOVED", SHEET_SHARE, .ranged = true,
                           .section = "Keys with a new first home"},
    [RESULT_KEYS_LEAST] = {"keys_minimum", "MINIMUM", .style = SHEET_SHARE},
    [RESULT_COPIES_MOVED] = {"copies_moved", "MOVED", SHEET_SHARE, .ranged = true,
                             .section = "Copies on a new home"},
    [RESULT_COPIES_LEAST] = {"copies_minimum", "MINIMUM", .style = SHEET_SHARE},
    [RESULT_TIMES_LEAST] = {"times_minimum", "TIMES THAT", SHEET_RATIO, .ranged = true},
    [RESULT_SENDERS] = {"senders", "SENDERS", SHEET_WHOLE, .ranged = true},
    [RESULT_RECEIVERS] = {"receivers", "RECEIVERS", SHEET_WHOLE, .ranged = true},
    [RESULT_ARCS] = {"arcs", "ARCS", SHEET_WHOLE, .section = "The first ring's table"},
    [RESULT_BYTES] = {"table_bytes", "SIZE", .style = SHEET_BYTES},
    [RESULT_LOOKUP] = {"lookup_ns", "LOOKUP (ns)", .style = SHEET_NUMBER},
};

static const char *const demand_names[DEMAND_COUNT] = {"keys", "bytes", "requests"};

static bool is_measured(const struct results *results, enum demand demand)
{
    return results->keys != NULL ? results->keys->totals[demand] > 0 : demand == DEMAND_KEYS;
}

static void record(struct sheet_cell *row, const struct measurement *measurement)
{
    const struct movement *copies = &measurement->copies_moved;
    tally_add(&row[RESULT_FIRST_SPREAD].tally, measurement->first_homes.spread);
    tally_add(&row[RESULT_FIRST_EFFICIENCY].tally, measurement->first_homes.efficiency);
    tally_add(&row[RESULT_COPY_SPREAD].tally, measurement->copies.spread);
    tally_add(&row[RESULT_COPY_EFFICIENCY].tally, measurement->copies.efficiency);
    tally_add(&row[RESULT_EFFICIENCY_AFTER].tally, measurement->copies_after.efficiency);
    tally_add(&row[RESULT_KEYS_MOVED].tally, measurement->keys_moved.share);
    tally_add(&row[RESULT_KEYS_LEAST].tally, measurement->keys_moved.least);
    tally_add(&row[RESULT_COPIES_MOVED].tally, copies->share);
    tally_add(&row[RESULT_COPIES_LEAST].tally, copies->least);
    if (copies->least > 0) {
        tally_add(&row[RESULT_TIMES_LEAST].tally, copies->share / copies->least);
    }
    tally_add(&row[RESULT_SENDERS].tally, measurement->senders);
    tally_add(&row[RESULT_RECEIVERS].tally, measurement->receivers);
}

static void record_table(struct sheet_cell *const *rows, const struct arc_table *table)
{
    double lookup_ns = measure_lookup_ns(table);
    for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
        if (rows[demand] != NULL) {
            tally_add(&rows[demand][RESULT_ARCS].tally, (double)table->count);
            tally_add(&rows[demand][RESULT_BYTES].tally, (double)arc_table_bytes(table));
            tally_add(&rows[demand][RESULT_LOOKUP].tally, lookup_ns);
        }
    }
}

/* One seed's ring, through every step. `p` and `v` are places in the plan's lists. */
static void run_seed(const struct results *results, size_t p, size_t v, uint64_t seed)
{
    const struct plan *plan = results->plan;
    struct sheet_cell *const *rows = results->rows[p][v];
    struct layout layout = layout_create(&(struct ring_options){
        .placement = plan->placements[p],
        .seed = seed,
        .node_count = plan->node_count,
        .vnodes = plan->vnode_counts[v],
        .replicas = plan->replicas,
        .weights = plan->weights,
    });
    record_table(rows, &layout.table);
    for (unsigned step = 1; step <= plan_step_count(plan); step++) {
        struct layout next = layout_change(&layout, plan->weights, plan_size_after(plan, step));
        bool is_drawn = step == 1 && seed == plan->first_seed && v + 1 == plan->vnode_count_count;
        for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
            if (rows[demand] != NULL) {
                struct measurement measurement =
                    measure_change(&layout, &next, results->keys, demand,
                                   is_drawn ? results->node_loads[p][demand] : NULL);
                record(rows[demand], &measurement);
            }
        }
        layout_free(&layout);
        layout = next;
    }
    layout_free(&layout);
}

static void add_rows(struct results *results, struct sheet *sheet, enum demand demand)
{
    const struct plan *plan = results->plan;
    for (size_t p = 0; p < plan->placement_count; p++) {
        results->node_loads[p][demand] = memory_zeroed(plan->node_count, sizeof(double));
        for (size_t v = 0; v < plan->vnode_count_count; v++) {
            struct sheet_cell *row = results->rows[p][v][demand] = sheet_add_row(sheet);
            row[RESULT_PLACEMENT].text = ring_placement_name(plan->placements[p]);
            tally_add(&row[RESULT_VNODES].tally, plan->vnode_counts[v]);
            row[RESULT_LOAD].text = results->keys != NULL ? demand_names[demand] : "ring";
        }
    }
}

static void run_plan(const struct plan *plan, const struct keys *keys, struct bench_report *report)
{
    struct results results = {.plan = plan, .keys = keys};
    report->sheet = (struct sheet){.columns = columns, .column_count = RESULT_COLUMN_COUNT};
    for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
        if (is_measured(&results, demand)) {
            add_rows(&results, &report->sheet, demand);
        }
    }
    uint64_t done = 0;
    for (size_t p = 0; p < plan->placement_count; p++) {
        for (size_t v = 0; v < plan->vnode_count_count; v++) {
            for (uint64_t i = 0; i < plan->seed_count; i++) {
                run_seed(&results, p, v, plan->first_seed + i);
                bench_progress(++done,
                               plan->placement_count * plan->vnode_count_count * plan->seed_count);
            }
        }
    }
    results_draw(&results, &report->chart);
    for (size_t p = 0; p < plan->placement_count; p++) {
        for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
            free(results.node_loads[p][demand]);
        }
    }
}

static void describe_plan(const struct bench_call *call, const struct plan *plan,
                          struct bench_report *report)
{
    const struct option_value *own = call->own;
    buffer_printf(&report->title, "%u to %u nodes%s, replicas %u, %s %s", plan->node_count,
                  plan->target_count, plan->is_walk ? " and back, one at a time" : "",
                  plan->replicas, plan->seed_count > 1 ? "seeds" : "seed", own[PLAN_SEEDS].text);
    if (own[PLAN_WEIGHTS].given) {
        buffer_printf(&report->title, ", weights %s", own[PLAN_WEIGHTS].text);
    }
    if (own[PLAN_WEIGHT].given) {
        buffer_printf(&report->title, ", joiners of weight %s", own[PLAN_WEIGHT].text);
    }
    json_object_update_new(report->settings,
                           json_pack("{s:i, s:i, s:s, s:s, s:s?, s:s}", "nodes",
                                     (int)plan->node_count, "replicas", (int)plan->replicas,
                                     "seeds", own[PLAN_SEEDS].text, "change", own[PLAN_CHANGE].text,
                                     "weights", own[PLAN_WEIGHTS].text, "weight",
                                     own[PLAN_WEIGHT].text));
}

static void describe_keys(const struct keys *keys, struct bench_report *report)
{
    for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
        if (keys->totals[demand] > 0) {
            buffer_printf(&report->notes, "%s %.12g %s", demand == 0 ? "The file has" : ",",
                          keys->totals[demand], demand_names[demand]);
            json_object_set_new(report->settings, demand_names[demand],
                                demand == DEMAND_KEYS ? json_integer((json_int_t)keys->list.count)
                                                      : json_real(keys->totals[demand]));
        }
    }
    buffer_append_text(&report->notes, ".\n");
    buffer_append(&report->notes, buffer_slice(&keys->notes));
}

static enum bench_outcome run(const struct bench_call *call, struct bench_report *report,
                              struct error *error)
{
    struct plan plan;
    if (!plan_read(call, &plan, error)) {
        return BENCH_MISUSED;
    }
    describe_plan(call, &plan, report);
    if (plan.keys_file.path == NULL) {
        run_plan(&plan, NULL, report);
        return BENCH_DONE;
    }
    struct keys keys = {0};
    bool read = keys_read(&plan.keys_file, &keys, error);
    if (read) {
        describe_keys(&keys, report);
        run_plan(&plan, &keys, report);
    }
    keys_free(&keys);
    return read ? BENCH_DONE : BENCH_FAILED;
}

const struct benchmark bench_ring = {
    .name = "ring",
    .summary = "compare placements: spread of load, and keys moved",
    .details =
        "Counts how evenly each placement spreads load, and how much moves when nodes join or\n"
        "leave. It starts no processes. A figure is the mean over the seeds, then its range.\n"
        "The highest ids leave first. walk:N goes to N nodes and back, one node at a time.",
    .options = plan_options,
    .option_count = PLAN_OPTION_COUNT,
    .shared = OPTION_BIT(OPTION_REPLICAS),
    .run = run,
};
