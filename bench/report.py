"""Collects the figures, prints them as they come, and writes them as tables and a chart."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    speedups: dict[str, float] = field(default_factory=dict)
    missed: list[str] = field(default_factory=list)

    def say(self, text: str = "") -> None:
        self.lines.append(text)
        print(text, flush=True)

    def table(self, title: str, *columns: str) -> None:
        self.say()
        self.row(title, *columns)
        self.say("|---|" + "--:|" * len(columns))

    def row(self, *cells: str) -> None:
        self.say(f"| {' | '.join(cells)} |")

    def verdict(
        self, name: str, value: float, least: float | None = None, most: float | None = None
    ) -> str:
        """The target as a cell. A miss is marked, and remembered."""
        met = (least is None or value >= least) and (most is None or value <= most)
        if not met:
            self.missed.append(name)
        if least is None and most is None:
            return "-"
        return (f"≥ {least:g}" if most is None else f"≤ {most:g}") + ("" if met else " **missed**")

    def figure(
        self, name: str, value: float, least: float | None = None, most: float | None = None
    ) -> None:
        self.row(name, f"{value:.2f}", self.verdict(name, value, least, most))

    def comparison(
        self, name: str, figures: list[float | None], speedup: float | None, least: float | None
    ) -> None:
        cells = [
            "-" if figure is None else f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"
            for figure in figures
        ]
        if speedup is None:
            return self.row(name, *cells, "-", "-")
        self.speedups[name] = speedup
        return self.row(name, *cells, f"{speedup:.2f}", self.verdict(name, speedup, least))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "results.md").write_text("\n".join(self.lines) + "\n", encoding="utf-8")
        if self.speedups:
            self.draw(folder / "speed.svg")

    def draw(self, path: Path) -> None:
        import matplotlib
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7.5, 1 + 0.24 * len(self.speedups)), layout="constrained")
        axes = figure.subplots()
        ratios = list(self.speedups.values())
        colours = ["#2a7f62" if ratio >= 1 else "#b5452f" for ratio in ratios]
        bars = axes.barh(
            list(self.speedups), [ratio - 1 for ratio in ratios], left=1, color=colours
        )
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
        axes.set_xscale("log", base=2)
        axes.set_xlim(min(0.7, 0.7 * min(ratios)), max(2, 1.5 * max(ratios)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("Treadle's speed over the best peer's")
        axes.set_ylim(len(ratios) - 0.4, -0.6)
        axes.axvline(1, color="black", linewidth=0.8)
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "treadle"}):
            figure.savefig(path, metadata={"Date": None, "Creator": None})
