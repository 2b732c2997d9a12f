"""The agent: pipeline, records, service and commands."""
