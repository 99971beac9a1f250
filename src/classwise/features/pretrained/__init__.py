"""Texts and images as the outputs of a pretrained encoder."""
