"""The finished models, their order, and the choice among them."""
