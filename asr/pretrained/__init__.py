"""Pretrained speech encoders: downloads, the ONNX graph builder, and one subpackage for each model family."""
