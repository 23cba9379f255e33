"""Tests of the instruments of a two-stage fit."""
