"""Streaming fault classification for three-phase power lines."""
