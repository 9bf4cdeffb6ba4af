"""Training neural scorers on the GMMs' alignments: the TDNN of `--neural`, and the encoder head of `--pretrained`.

There is one training loop for each backend: `torch_trainer` trains the TDNN, and `numpy_trainer` trains the encoder
head and adapts both. Only `tdnn_training` and the `torch_` modules need PyTorch.
"""
