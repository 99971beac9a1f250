"""Exact nearest neighbours, and the classifier and regressor that vote with them."""
