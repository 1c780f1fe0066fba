"""The built-in methods: one package per stage, and one module per method."""

import lle_cli  # noqa: F401  Disables telemetry before a method can import a library that sends it.
