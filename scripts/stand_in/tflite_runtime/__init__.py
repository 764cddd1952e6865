"""A stand-in for TFLite with TI's delegate. It runs no model."""
