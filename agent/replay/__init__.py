"""Offline analysis: from records, captures and folders of them to events."""
