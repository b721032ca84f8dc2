"""One interface to any model: in process, or behind an OpenAI-compatible endpoint."""

from slideseek.configs.privacy import turn_telemetry_off

turn_telemetry_off()
