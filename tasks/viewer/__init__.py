"""The local web viewer of a screening run."""
