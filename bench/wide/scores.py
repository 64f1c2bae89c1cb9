"""The results of wide.py, as JSON and as Markdown."""

import json
import statistics
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def best_peer(row: Row) -> str:
    return min((side for side in row["us"] if side not in ("ours", "backend")), key=row["us"].get)


def ratio(row: Row) -> float:
    return row["us"][best_peer(row)] / row["us"]["ours"]


def table_line(name: str, row: Row) -> str:
    if "failed" in row:
        return f"| {name} | | | | | | **Failed:** {row['failed'].replace('|', '/')} |"
    ours, peer = row["us"]["ours"], best_peer(row)
    share = ""
    if name.startswith("memory/") or (name.startswith("product/") and row["memory_bound"]):
        share = f"{row['bytes'] / row['copy_bytes_per_second'] / (1e-6 * ours):.0%}"
    note = "".join(f"; {side} failed" for side in row.get("peers_failed", {}))
    figures = f"{ours:,.1f} | {row['us'][peer]:,.1f} | {ratio(row):.2f} | {share} | {row['steps']}"
    return f"| {name} | {figures} | {peer}{note} |"


def backend_line(name: str, row: Row) -> str:
    us, first = row["us"], row["first_seconds"]
    cells = [
        f"{us['backend']:,.1f}",
        f"{us['backend'] / us['ours']:.2f}",
        f"{us[best_peer(row)] / us['backend']:.2f}",
        *(f"{first[side]:.1f}" if side in first else "" for side in ("backend", "compile")),
        str(len(row["fallbacks"])),
    ]
    return f"| {name} | {' | '.join(cells)} |"


def mean_line(label: str, rows: dict[str, Row]) -> str:
    ratios = {name: ratio(row) for name, row in rows.items() if "failed" not in row}
    failed = len(rows) - len(ratios)
    line = f"{label} {len(rows)} cases: {failed} failed."
    if not ratios:
        return line
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"{line} The geometric mean{' of the rest' if failed else ''} is "
        f"{statistics.geometric_mean(ratios.values()):.2f}, and the worst is {worst} at "
        f"{ratios[worst]:.2f}."
    )


def markdown(rows: dict[str, Row]) -> str:
    lines = [
        "| Case | Ours, µs | Peer, µs | Ratio | Of copy | Steps | Peer |",
        "|---|--:|--:|--:|--:|--:|---|",
        *(table_line(name, row) for name, row in rows.items()),
        "",
        *sorted({f"On {row['device']}." for row in rows.values() if "device" in row}),
        mean_line("All", rows),
    ]
    first = {name: row for name, row in rows.items() if not row["added"]}
    if 0 < len(first) < len(rows):
        lines.append(mean_line("The first", first))
    with_backend = {name: row for name, row in rows.items() if "backend" in row.get("us", {})}
    if with_backend:
        lines += [
            "",
            "| Case | Back end, µs | Over ONNX | Speed-up | First call, s | Inductor | Fallbacks |",
            "|---|--:|--:|--:|--:|--:|--:|",
            *(backend_line(name, row) for name, row in with_backend.items()),
        ]
    return "\n".join(lines)


def save(rows: dict[str, Row], path: Path) -> None:
    draft = path.with_name(path.name + ".draft")
    draft.write_text(json.dumps(rows, indent=1))
    draft.replace(path)
