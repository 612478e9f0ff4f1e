"""The code that differs between tables, text and images. Each package has the same interface:

prepare: `write_splits`, which returns the entries of info.json that describe the splits.
reconstruct: `save_outputs`, which returns the metrics that require the model; and, if figures show
    its outputs, `compute_example_output` and `load_example_data`.
evaluate: `score_outputs` and `score_controls`, which do not import torch.
"""
