"""Replaceable providers of tissue masks, cellularity, segmentation and analysis."""
