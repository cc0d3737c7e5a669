"""Draw every method's accuracy against its time: python -m benchmarks.time_figure

It reads the experiment `all-methods`, and needs the `bench` extra.
"""

from pathlib import Path

from adjustText import adjust_text
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from benchmarks.experiments import result
from orchestrator.report.figures import MUTED, styled
from orchestrator.report.styles import PALETTE
from trainers.methods.registry import find_method

PICTURE = Path(__file__).parents[1] / "docs/images/methods.png"
COLOURS = {"encoder": PALETTE[0], "generative": PALETTE[5]}
ACCURACY_TICKS = (30, 50, 70, 80, 90, 95, 97, 98)
SECONDS_TICKS = (1, 3, 10, 30, 100, 300)


@styled()
def draw() -> None:
    """The accuracy axis is a logit scale, which spreads out the many scores above 90%."""
    figure = Figure((9, 4.8), dpi=160)
    FigureCanvasAgg(figure)
    axes, labels = figure.subplots(), []
    axes.set(xscale="log", yscale="logit")
    axes.set(xlabel="Seconds to learn and score, on one CPU thread", ylabel="Final accuracy (%)")
    axes.set_xticks(SECONDS_TICKS, list(map(str, SECONDS_TICKS)))
    axes.set_yticks([tick / 100 for tick in ACCURACY_TICKS], list(map(str, ACCURACY_TICKS)))
    axes.minorticks_off()
    for name, method in result("all-methods")["methods"].items():
        metrics, colour = method["runs"][0]["metrics"], COLOURS[find_method(name).family]
        point = metrics["training_seconds"] + metrics["scoring_seconds"], metrics["score"] / 100
        fill = colour if metrics["stored_examples"] else "white"
        axes.plot(*point, "o", color=colour, markerfacecolor=fill, markersize=6)
        labels.append(axes.text(*point, f"  {name}  ", color=colour, va="center"))
    for family, colour in COLOURS.items():
        axes.plot([], "s", color=colour, label=f"{family} methods")
    for text, fill in ("keeps training rows", MUTED), ("keeps none", "white"):
        axes.plot([], "o", color=MUTED, markerfacecolor=fill, markersize=6, label=text)
    axes.legend(loc="lower left", frameon=False)
    figure.draw_without_rendering()
    adjust_text(labels, ax=axes, iter_lim=500, arrowprops={"arrowstyle": "-", "color": "#b8c0cc"})
    figure.savefig(PICTURE)


if __name__ == "__main__":
    draw()
