"""Tests of the kit itself. selftest_test.go runs them."""
