"""The scoreboard as one picture. It has its own background, and says nothing by colour alone."""

from collections.abc import Iterator, Sequence
from html import escape

from outcome_table import BEHIND
from proxies import OURS
from scoreboard.standings import MEASURES, PEERS, RULE, Standing, Verdict, effort, summary

WIDTH, MARGIN = 900, 14
TOP, ROW_HEIGHT, NOTE_HEIGHT = 112, 38, 17
VERDICT_X, FIGURES_X = 196, 340
CELL_WIDTHS = (42, 54, 44, 35)  # by measure
GAP = 8
INK, FAINT, RULING, BAND = "#1f2933", "#52606d", "#d9dee3", "#f0f3f6"
BADGES = {Verdict.WINS: ("▲", "#14632e", "#fff"), Verdict.TIES: ("=", "#dfe4e9", INK),
          Verdict.LOSES: ("▼", "#b3261e", "#fff")}
CONTENDERS = {OURS: "ours", **{peer: peer.removesuffix("roxy") for peer in PEERS}}


def text(x: float, y: float, words: str, size: float = 13, fill: str = INK, is_bold: bool = False,
         anchor: str = "start") -> str:
    weight = "bold" if is_bold else "normal"
    return (f'<text x="{x:g}" y="{y:g}" font-size="{size:g}" fill="{fill}" font-weight="{weight}" '
            f'text-anchor="{anchor}">{escape(words)}</text>')


def box(x: float, y: float, width: float, height: float, fill: str, radius: int = 0) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" rx="{radius}" fill="{fill}"/>'


def middle_of(group: int, place: int) -> float:
    """Of the column of one contender in one measure."""
    return (FIGURES_X + sum(len(CONTENDERS) * width + GAP for width in CELL_WIDTHS[:group])
            + (place + 0.5) * CELL_WIDTHS[group])


def head(standings: Sequence[Standing]) -> Iterator[str]:
    yield text(MARGIN, 30, summary(standings), 17, is_bold=True)
    yield text(MARGIN, 51, f"{effort(standings)}.", fill=FAINT)
    for group, (measure, width) in enumerate(zip(MEASURES, CELL_WIDTHS)):
        yield box(middle_of(group, 0) - width / 2, TOP - 22, width, 22 + len(standings) * ROW_HEIGHT, BAND)
        yield text(middle_of(group, 1), TOP - 30, measure.label, is_bold=True, anchor="middle")
        for place, name in enumerate(CONTENDERS.values()):
            yield text(middle_of(group, place), TOP - 7, name, 11.5, FAINT, anchor="middle")
    yield text(MARGIN, TOP - 7, "fault", is_bold=True)
    yield text(VERDICT_X, TOP - 7, OURS, is_bold=True)


def line(standing: Standing, top: float) -> Iterator[str]:
    verdict, why = standing.verdict()
    sign, fill, ink = BADGES[verdict]
    yield box(MARGIN, top, WIDTH - 2 * MARGIN, 1, RULING)
    yield text(MARGIN, top + 17, standing.title(), 13.5, is_bold=True)
    yield text(MARGIN, top + 32, standing.row.detail, 11.5, FAINT)
    yield box(VERDICT_X, top + 4, 66, 17, fill, 4)
    yield text(VERDICT_X + 33, top + 17, f"{sign} {verdict.value}", 12, ink, True, "middle")
    yield text(VERDICT_X, top + 33, why, 11, FAINT)
    for group, measure in enumerate(MEASURES):
        for place, contender in enumerate(CONTENDERS):
            leads = standing.leads(contender, measure)
            yield text(middle_of(group, place), top + 24, measure.show(standing.figure(contender, measure)),
                       13, INK if leads else FAINT, leads, "middle")


def draw(standings: Sequence[Standing]) -> str:
    notes = [*RULE, "Bold is the best of a measure. HAP is HAProxy."]
    if any(BEHIND in standing.title() for standing in standings):
        notes[-1] += f" {BEHIND} The load fell behind."
    bottom = TOP + len(standings) * ROW_HEIGHT
    height = bottom + NOTE_HEIGHT * len(notes) + 18
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif">',
        f"<title>{escape(summary(standings))}</title>",
        box(0, 0, WIDTH, height, "#fff", 6),
        *head(standings),
        *(part for index, each in enumerate(standings) for part in line(each, TOP + index * ROW_HEIGHT)),
        box(MARGIN, bottom, WIDTH - 2 * MARGIN, 1, RULING),
        *(text(MARGIN, bottom + 4 + NOTE_HEIGHT * number, note, 11.5, FAINT)
          for number, note in enumerate(notes, 1)),
        "</svg>\n"])
