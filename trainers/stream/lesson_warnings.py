"""Warnings for the user about how a task was learned."""

from trainers.stream.metrics import Scores


def lesson_warnings(task: str, notes: Scores) -> list[str]:
    """Return the warnings that follow from the notes of a task's lesson."""
    found = []
    if cut := notes.get("shortened_utterances"):
        found.append(
            f"{task} has {cut:.0f} utterance(s) longer than max_tokens. "
            "Their labels are kept, but their ends are not read."
        )
    if notes.get("pseudo_samples") == 0:
        found.append(
            f"No pseudo sample was usable, so {task} was learned without replay, and older tasks "
            "may be forgotten. More epochs or a higher learning_rate may help."
        )
    return found
