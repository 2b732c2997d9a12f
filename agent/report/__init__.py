"""What an incident leaves on disk: its waveform as COMTRADE, and its page."""
