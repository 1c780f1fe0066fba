"""Operating system services: process set-up, resource limits, entry points and atomic writes."""
