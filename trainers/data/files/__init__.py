"""Reading users' data from files, folders and Hugging Face data sets. See docs/data-formats.md.

`sources` groups the paths into tasks and splits. `formats` chooses a reader for each path, and the
reader yields `Table`s. `columns` and `contents` decide what each column holds, and `examples` turns
the rows into `Example`s.
"""

from trainers.data.files.tasks import read_tasks
from trainers.data.files.utterances import read_utterances

__all__ = ["read_tasks", "read_utterances"]
