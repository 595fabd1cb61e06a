"""An audit as one HTML page that embeds its figures, runs no script and loads nothing."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from markupsafe import Markup

from capaudit.report.result import Result
from capaudit.report.serialization import format_json
from capaudit.report.style import COLUMN_WIDTH, NotebookFigure
from capaudit.report.templating import render
from capaudit.report.writer import OutputFile

PAGE_NAME = "index.html"
PIXELS_PER_INCH = 140
# In inches. The bottom of a taller figure is off a phone's screen.
MAX_SCREEN_HEIGHT = 5


@dataclass(frozen=True)
class AuditPage:
    """`results` and the reasons in `skipped` are keyed by question. The first result is on top."""

    title: str
    results: Mapping[str, Result]
    skipped: Mapping[str, str]
    notes: Sequence[str]
    json_summary: Mapping[str, Any]

    def export_files(self) -> Iterator[OutputFile]:
        """Yield the page, its JSON summary, and the files of its tables and figures."""
        sections = []
        for question, result in self.results.items():
            for name in result.tables:
                yield f"{name}.csv", result.round_table(name)
            panels = []
            for name in result.visible_specs:
                panel, files = _build_panel(result, name)
                yield from files
                if files:
                    panels.append(panel)
            finding = result.full_finding
            sections.append({"question": question, "finding": finding, "panels": panels})
        page = render(
            "page.html",
            title=self.title,
            sections=sections,
            cases=self._render_cases(),
            not_tested=self.skipped,
            signature=next(iter(self.results.values())).signature,
            notes=self.notes,
        )
        yield PAGE_NAME, page
        yield "audit.json", format_json(self.json_summary)

    def _render_cases(self) -> dict[str, Markup]:
        """Render each rater's example battles, by label, with the user's raters first."""
        cases = {}
        for result in self.results.values():
            for rater in sorted(result.cases, key=lambda name: name not in result.user_raters):
                battles = result.cases[rater]
                if battles[["caption_a", "caption_b"]].notna().any(axis=None):
                    cases[result.labels.get(rater, rater)] = _render_battles(battles)
        return cases


def _build_panel(result: Result, name: str) -> tuple[dict[str, Any], list[OutputFile]]:
    """Return the template's values for the table or figure `name`, and its files."""
    spec = result.specs[name]
    panel: dict[str, Any] = {"title": spec.title, "files": [f"{name}.csv"]}
    files: list[OutputFile] = []
    if formatted := result.table(name):
        files.append((f"{name}.tex", formatted.latex()))
        panel["table"] = replace(formatted, signature="")
    if spec.figure_in_report and (figure := result.figure(name)):
        if figure.get_figheight() > MAX_SCREEN_HEIGHT:
            _move_headings_to_top(figure)
        png = figure.png()
        files += [(f"{name}.png", png), (f"{name}.pdf", figure.pdf())]
        panel |= {
            "png": b64encode(png).decode(),
            "caption": result.get_caption(name),
            "width": round(figure.get_figwidth() * PIXELS_PER_INCH),
            "wide": figure.get_figwidth() > COLUMN_WIDTH,
        }
    panel["files"] += [file_name for file_name, _ in files]
    return panel, files


def _move_headings_to_top(figure: NotebookFigure) -> None:
    """Move rotated x tick labels, which are a heatmap's column headings, above their axes."""
    for axes in figure.axes:
        ticks = axes.xaxis.get_major_ticks()
        if ticks and ticks[0].label1.get_rotation():
            axes.tick_params(axis="x", labeltop=True, labelbottom=False)
            for tick in ticks:
                rotation, size = tick.label1.get_rotation(), tick.label1.get_fontsize()
                tick.label2.set(rotation=rotation, size=size, parse_math=False)
                tick.label2.set(rotation_mode="anchor", ha="left", va="center")


def _render_battles(battles: pd.DataFrame) -> Markup:
    """Render a card for each battle, with the caption that the humans chose on the left."""
    cards = []
    for battle in battles.astype(object).where(battles.notna(), None).to_dict("records"):
        order = "ab" if battle["people"] == "a" else "ba"
        texts = _format_scores([battle.get(f"score_{side}") for side in order])
        sides = [
            {"model": battle[f"model_{side}"], "caption": battle[f"caption_{side}"], "score": text}
            for side, text in zip(order, texts, strict=True)
        ]
        references = battle.get("references")
        references = [] if references is None else list(references)
        cards.append({"image": battle["image"], "sides": sides, "references": references})
    return Markup(render("battles.html", battles=cards))


def _format_scores(scores: Sequence[float | None]) -> list[str]:
    return ["" if score is None else f"{score:.4g}".replace("-", "−") for score in scores]
