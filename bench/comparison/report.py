"""The figures of all rounds, as a JSON document, and that document as Markdown."""

import itertools
import os
import platform
import re
import statistics
from pathlib import Path

from .processes import output_of
from .systems import Ringside

# For each unit, the scales that it is written in, from the largest.
UNITS = {
    "per_second": ((1e6, "M/s"), (1e3, "k/s"), (1, "/s")),
    "seconds": ((1, " s"), (1e-3, " ms")),
    "bytes": ((1e6, " MB"),),
    "share": ((0.01, "%"),),
    "ratio": ((1, ""),),
    "count": ((1, ""),),
}


def describe_machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"),
        "kernel": platform.release(),
        "file_system": output_of("findmnt", "-no", "FSTYPE", "--target", ".").split()[-1],
        "load_before": round(os.getloadavg()[0], 2),
    }


def _summary(by_round):
    rounds = list(by_round.values())
    median = statistics.median(rounds)
    return {"median": median, "min": min(rounds), "max": max(rounds), "rounds": rounds}


def _summarise_row(section, row, figures, settings):
    """`figures` maps a system's name to its figure in each round that gave one."""
    ours = figures.get(Ringside.name, {})
    ratio = None
    if section.baseline:
        theirs = figures.get(section.baseline.name, {})
        ours = {turn: ours[turn] / theirs[turn] for turn in ours if turn in theirs}
        ratio = _summary(ours) if ours else None
    met = None
    if ours and row.at_least is not None:
        met = _summary(ours)["median"] >= row.at_least
    if ours and row.at_most is not None:
        met = _summary(ours)["median"] <= row.at_most
    return {
        **vars(row),
        "label": row.label.format_map(vars(settings)),
        "systems": {name: _summary(by_round) for name, by_round in figures.items()},
        "ratio": ratio,
        "met": met,
    }


def summarise(section, systems, figures, settings):
    return {
        "name": section.name,
        "title": section.title,
        "systems": {system.name: system.title for system in systems},
        "baseline": section.baseline.title if section.baseline else None,
        "rows": [_summarise_row(section, r, figures[r.name], settings) for r in section.rows],
        "notes": [note.format_map(vars(settings)) for note in section.notes],
    }


def _scale(value, unit):
    return next((scale for scale in UNITS[unit] if value >= scale[0]), UNITS[unit][-1])


def _digits(value, unit):
    if unit == "count" or value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def _cell(summary, unit):
    if summary is None:
        return "–"
    size, suffix = _scale(summary["median"], unit)
    median, low, high = (_digits(summary[name] / size, unit) for name in ("median", "min", "max"))
    return median + suffix + (f" ({low}–{high})" if low != high else "")


def _target(row, unit):
    for sign, bound in (("≥", row["at_least"]), ("≤", row["at_most"])):
        if bound is not None:
            size, suffix = _scale(bound, unit)
            verdict = {True: ", met", False: ", **missed**", None: ""}[row["met"]]
            return f"{sign} {bound / size:,g}{suffix}{verdict}"
    return ""


def _table(sections):
    systems, baseline = sections[0]["systems"], sections[0]["baseline"]
    rows = [row for section in sections for row in section["rows"]]
    columns = {"": [row["label"] for row in rows]}
    for name, title in systems.items():
        columns[title] = [_cell(row["systems"].get(name), row["unit"]) for row in rows]
    if baseline:
        columns[f"Ringside over {baseline}"] = [_cell(row["ratio"], "ratio") for row in rows]
    targets = [_target(row, "ratio" if baseline else row["unit"]) for row in rows]
    if any(targets):
        columns["target"] = targets
    lines = [columns, ["---"] * len(columns), *zip(*columns.values())]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def markdown(document):
    machine = document["machine"]
    versions = ", ".join(f"{title} {version}" for title, version in document["versions"].items())
    blocks = [
        f"`{document['command']}` took {document['seconds']:.0f} s on {machine['cores']} cores "
        f"({machine['processor']}) with {machine['memory_bytes'] / 2**30:.0f} GiB, Linux "
        f"{machine['kernel']} and {machine['file_system']}.\n"
        f"The load average beforehand was {machine['load_before']}. {versions}.\n"
        f"A cell is the median of {document['settings']['rounds']} round(s), with their range."
    ]
    for title, group in itertools.groupby(document["sections"], lambda section: section["title"]):
        sections = list(group)
        notes = [f"- {note}" for section in sections for note in section["notes"]]
        blocks += [f"### {title}", _table(sections), "\n".join(notes)]
    if document["failures"]:
        blocks += ["### Failures", "\n".join(f"- {failure}" for failure in document["failures"])]
    return "\n\n".join(filter(None, blocks))
