"""Reading Rasa's NLU training data from YAML files, Markdown files and whole projects."""
