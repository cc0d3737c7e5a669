"""The papers' main claims, each as some differences that must be above a margin."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks.runs import Results, Runs

DNNC_ROWS = 100
ABLATED_TASKS = ["CLINC150", "ATIS", "HWU64", "BANKING77"]
ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "w/o prefix": {"prefix_length": 0},
    "w/o memory": {"memory": "none"},
    "w/o TKT": {"teacher": False},
    "w/o PSR": {"memory": "random"},
    "w/o DWR": {"weighting": "fixed"},
}


class Claim(NamedTuple):
    words: str
    printed: float | None
    """The smallest of the differences in the paper's own figures, if it gives them."""
    gaps: Sequence[float | None] = (None,)
    """Ours; None where a side has not been run."""
    margin: float = 0

    @property
    def verdict(self) -> str:
        known = [value for value in self.gaps if value is not None]
        if known and min(known) <= self.margin:
            return f"**failed** ({min(known):+.1f})"
        return f"held ({min(known):+.1f})" if len(known) == len(self.gaps) else "untested"


def gap(ours: Runs, other: Runs, metric: str = "score") -> float | None:
    """The mean difference, over the seeds and orders that both have."""
    first, second = ours.paired_with(other).mean(metric), other.paired_with(ours).mean(metric)
    return None if first is None or second is None else first - second


def ple_claims(runs: Results, papers: dict[str, Any], study: dict[str, Any]) -> Iterator[Claim]:
    theirs, ple = papers["cfid-5"], runs("ple", "cfid-5")
    lifelong = {name: runs(name, "cfid-5") for name in ("lc", "l-pn", "pn-agem")}
    yield Claim(
        "It ends above LC, L-PN and PN-AGEM",
        min(theirs["ple"] - theirs[name] for name in lifelong),
        [gap(ple, other) for other in lifelong.values()],
    )
    yield Claim(
        "And above them with 10 shots",
        0.62,
        [gap(runs("ple", "cfid-10"), runs(name, "cfid-10")) for name in lifelong],
    )
    yield Claim(
        "It forgets less than they do, on average over the steps",
        1.95,
        [gap(other, ple, "avg_forgetting") for other in lifelong.values()],
    )
    yield Claim(
        "It ends above L-DNNC, which here is scored on a sample of the rows",
        theirs["ple"] - theirs["l-dnnc"],
        [gap(ple, runs("l-dnnc", "cfid-5", test_rows=DNNC_ROWS))],
    )
    yield Claim(
        "It is on a par with PN-Joint: within a point",
        theirs["ple"] - theirs["pn-joint"],
        [gap(ple, runs("pn-joint", "cfid-5"))],
        margin=-1,
    )
    yield Claim(
        "It learns ATIS after CLINC150 better than L-PN",
        13,
        [gap(ple.on_learning("ATIS"), lifelong["l-pn"].on_learning("ATIS"))],
    )
    saved = gap(lifelong["l-pn"], ple, "trainable_parameters")
    yield Claim("It trains fewer parameters than L-PN, in millions", 95, [saved and saved / 1e6])
    yield Claim(
        "It is insensitive to order: in the study above, no task moves by 5 points",
        None,
        [-study["methods"]["ple"]["mopd"]],
        margin=-5,
    )
    ablated = {
        name: runs("ple", "cfid-5", tasks=ABLATED_TASKS, **changed)
        for name, changed in ABLATIONS.items()
    }
    whole = ablated.pop("whole")
    for name, other in ablated.items():
        yield Claim(
            f"Its {name.removeprefix('w/o ')} adds accuracy",
            papers["ablations"]["whole"][0] - papers["ablations"][name][0],
            [gap(whole, other, "avg_score")],
        )


def dcl_claims(runs: Results, papers: dict[str, Any]) -> Iterator[Claim]:
    for target, benchmark in {"intents": "dcl-intent-mini", "slots": "dcl-slot-mini"}.items():
        theirs, dcl = papers[benchmark], runs("dcl", benchmark)
        others = [name for name in theirs if name not in ("dcl", "pcll", "multi")]
        for words, names, margin in (
            ("it prevents forgetting: 30 points above fine-tuning", ["finetune"], 30),
            ("it comes near joint training: within 5 points", ["multi"], -5),
            ("it beats PCLL", ["pcll"], 0),
            ("it beats the ten other baselines", others, 0),
        ):
            yield Claim(
                f"On {target}, {words}",
                min(theirs["dcl"] - theirs[name] for name in names),
                [gap(dcl, runs(name, benchmark)) for name in names],
                margin,
            )
    dcl, pcll = runs("dcl", "dcl-intent-mini"), runs("pcll", "dcl-intent-mini")
    slots = gap(runs("dcl", "dcl-slot-mini"), runs("pcll", "dcl-slot-mini"), "lca")
    yield Claim("Its LCA is above PCLL's on both", 4.22, [gap(dcl, pcll, "lca"), slots])
    with_kl = runs("dcl", "dcl-intent-mini", divergence="kl")
    yield Claim("A Dirichlet z beats a Gaussian, both with KL", 2.58, [gap(with_kl, pcll)])
    yield Claim("Jensen-Shannon distillation beats KL", 0.9, [gap(dcl, with_kl)])
    writers = [runs(name, "dcl-intent-mini") for name in ("pcll", "lamol-g", "lamol-t")]
    yield Claim(
        "Its pseudo samples beat PCLL's and LAMOL's on Dist-1 to Dist-4",
        1.68,
        [gap(dcl, other, f"pseudo_dist_{n}") for other in writers for n in range(1, 5)],
    )
    yield Claim("It beats PCLL with half as many pseudo samples", 1.41)
    yield Claim("With 8 dimensions of z, it beats KL with 128", 0.68)
    yield Claim("It beats PCLL on Llama 2", 5.72)
