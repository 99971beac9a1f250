"""The parts of an encoder: each turns some columns of a table into features."""
