"""Users' own data: files, folders and Hugging Face data sets. See docs/data-formats.md."""

from trainers.data.files.tasks import read_tasks
from trainers.data.files.utterances import read_utterances

__all__ = ["read_tasks", "read_utterances"]
