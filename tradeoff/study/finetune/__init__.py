"""The step that trains a whole encoder on a task's labels."""
