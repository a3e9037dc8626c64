"""Messages and lessons from files: mboxes, Maildirs, folders, indexes and CSV."""
