"""Arithmetic on samples, which needs no GPU and no clock."""
