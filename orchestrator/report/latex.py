"""A table as LaTeX, ready to paste into a paper."""

from orchestrator.statistics.tables import Table

ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[*"},  # after \\, these would start its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "→": r"$\rightarrow$",
        "–": "--",
    }
)


def escape(text: str) -> str:
    return " ".join(text.split()).translate(ESCAPES)


def latex_table(table: Table, subject: str) -> str:
    columns = "".join("l" if index in table.words else "r" for index in range(len(table.header)))
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (table.header, *table.rows))
    caption = escape(f"{table.title}: {subject}. {table.caption}")
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}"),
        ]
    )
