"""Self-supervised removal of salt-and-pepper noise.

The pipeline is `detection` (is there noise, and how much), `classification` (which pixels),
`training` and `restoration` (inpaint them), and `encoding` (write the file with its metadata).
"""
