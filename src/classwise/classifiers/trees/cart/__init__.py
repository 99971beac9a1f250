"""The one grower of classification trees, for the single tree and for both forests."""
