"""The live service: MQTT in and out, the history, record intake and systemd."""
