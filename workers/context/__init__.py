"""Build what a Task's model reads: the system prompt, the first message, the transcript and its folds."""
