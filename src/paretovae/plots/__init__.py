"""The figure style, and the plots that the command line and the notebooks share."""
