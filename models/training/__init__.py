"""From simulation to an ONNX file. The only users of torch; the service imports nothing from here."""
