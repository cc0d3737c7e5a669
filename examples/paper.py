"""Run a small study and write its tables and figures: python examples/paper.py"""

import everlearn

# Two methods learn the same two task orders, with three seeds. Ray runs the 12 streams.
everlearn.study(
    name="two frozen encoders",
    benchmark="demo",
    methods=["frozen", "slda"],
    orders=2,
    seeds=3,
)

# Every finished stream is a row, with its scores and its settings.
streams = everlearn.results()
print(streams.groupby("method")[["score", "forgetting"]].agg(["mean", "std"]).round(1))

# The tables come as LaTeX and CSV, and the figures as PDF and SVG.
for file in everlearn.report(tables="paper", jobs=["two frozen encoders"]):
    if file.suffix in (".tex", ".pdf"):
        print(file)
